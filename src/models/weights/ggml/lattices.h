#pragma once

#include <array>
#include <cstdint>

// The points that the codes of GGUF's IQ1, IQ2 and IQ3 types stand for. They are constants of those formats, which the
// ggml authors defined. Each is written as a number whose digits, the lowest first, pick its coordinates' levels.
namespace quire::models::ggml {

// Eight digits in base 3.
extern const std::array<std::uint16_t, 2048> kIq1Lattice;
extern const std::array<std::uint16_t, 256> kIq2XxsLattice;
extern const std::array<std::uint16_t, 512> kIq2XsLattice;
extern const std::array<std::uint16_t, 1024> kIq2SLattice;
// Four digits in base 8.
extern const std::array<std::uint16_t, 256> kIq3XxsLattice;
extern const std::array<std::uint16_t, 512> kIq3SLattice;

}  // namespace quire::models::ggml
