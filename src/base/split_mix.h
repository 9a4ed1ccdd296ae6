#pragma once

#include <cstdint>

namespace quire {

// Number `index` of SplitMix64's stream from `seed`. Each bit of either changes about half of the result's.
constexpr std::uint64_t split_mix(std::uint64_t seed, std::uint64_t index = 0) {
  std::uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace quire
