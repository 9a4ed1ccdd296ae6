#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "base/split_mix.h"

namespace quire::models {

enum class NoiseUse : std::uint64_t { durations, frames };

// Two standard normal numbers that depend only on the arguments, so any part of an utterance can be drawn alone.
inline std::array<float, 2> normal_pair(std::uint64_t seed, NoiseUse use, std::uint64_t index) {
  const std::uint64_t bits = split_mix(seed, 2 * index + static_cast<std::uint64_t>(use));
  // The Box-Muller transform.
  constexpr float kUnit = 0x1p-24F;
  const float radius = std::sqrt(-2 * std::log(static_cast<float>((bits >> 40) + 1) * kUnit));
  const float angle = 2 * std::numbers::pi_v<float> * static_cast<float>(bits & 0xffffff) * kUnit;
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

}  // namespace quire::models
