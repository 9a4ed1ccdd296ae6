#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace quire::models {

enum class NoiseUse : std::uint64_t { durations, frames };

// Two standard normal numbers that depend only on the arguments, so any part of an utterance can be drawn alone.
inline std::array<float, 2> normal_pair(std::uint64_t seed, NoiseUse use, std::uint64_t index) {
  // SplitMix64, and then the Box-Muller transform.
  std::uint64_t bits = seed + (2 * index + static_cast<std::uint64_t>(use) + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  bits ^= bits >> 31;
  constexpr float kUnit = 0x1p-24F;
  const float radius = std::sqrt(-2 * std::log(static_cast<float>((bits >> 40) + 1) * kUnit));
  const float angle = 2 * std::numbers::pi_v<float> * static_cast<float>(bits & 0xffffff) * kUnit;
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

}  // namespace quire::models
