#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

namespace quire::audio {

inline float decibels(float power) { return 10 * std::log10(std::max(power, 1e-12F)); }

// The mean of the products of two equally long signals, which are not empty.
inline float mean_product(std::span<const float> left, std::span<const float> right) {
  return std::transform_reduce(left.begin(), left.end(), right.begin(), 0.0F) / static_cast<float>(left.size());
}

// About the mean, since cheap microphones have an offset.
inline float power_of(std::span<const float> samples) {
  const float mean = std::reduce(samples.begin(), samples.end()) / static_cast<float>(samples.size());
  const auto square = [mean](float sample) { return (sample - mean) * (sample - mean); };
  return std::transform_reduce(samples.begin(), samples.end(), 0.0F, std::plus(), square) /
         static_cast<float>(samples.size());
}

// Pearson's, from -1 to 1, and 0 where either is constant.
inline float correlation(std::span<const float> left, std::span<const float> right) {
  const auto size = static_cast<float>(left.size());
  const float means = std::reduce(left.begin(), left.end()) / size * std::reduce(right.begin(), right.end()) / size;
  const float spread = std::sqrt(power_of(left)) * std::sqrt(power_of(right));
  return spread > 0 ? (mean_product(left, right) - means) / spread : 0;
}

}  // namespace quire::audio
