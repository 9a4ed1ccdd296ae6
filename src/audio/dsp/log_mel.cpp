#include "audio/dsp/log_mel.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numbers>

#include "base/arithmetic.h"

namespace quire::audio {
namespace {

constexpr float kLeastPower = 1e-10F;
constexpr float kDecadesKept = 8;

// The window is padded with zeros to 30 s, and then mirrored at both ends.
float padded_sample(std::span<const float> samples, std::ptrdiff_t index) {
  constexpr std::ptrdiff_t kLast = kWindowSamples - 1;
  const std::size_t mirrored = index > kLast ? 2 * kLast - index : std::abs(index);
  return mirrored < samples.size() ? samples[mirrored] : 0;
}

}  // namespace

LogMel::LogMel(int bins) : spectrum_(bins, kFftSize, kFftSize, /*hann_period=*/kFftSize) {}

std::vector<float> LogMel::features(std::span<const float> samples) const {
  const int frames = std::min<int>(kWindowFrames, divide_up(samples.size() + kFftSize / 2, kFrameSamples));
  std::vector<float> features;
  const std::size_t count = std::size_t{kWindowFrames} * bins();
  features.reserve(count);
  const auto fill = [&](int index, std::span<float> frame) {
    const std::ptrdiff_t first = index * kFrameSamples - kFftSize / 2;
    if (first >= 0 && first + kFftSize <= std::ssize(samples)) {
      std::ranges::copy(samples.subspan(first, kFftSize), frame.begin());
    } else {
      for (int i = 0; i < kFftSize; ++i) frame[i] = padded_sample(samples, first + i);
    }
  };
  spectrum_.measure(samples, frames, fill, features);
  float loudest = kLeastPower;
  for (const float power : features) loudest = std::max(loudest, power);
  const float least = std::max(kLeastPower, loudest * std::pow(10.0F, -kDecadesKept));
  const auto scaled = [least](float value) {
    return std::log(std::max(value, least)) * (std::numbers::log10e_v<float> / 4) + 1;
  };
  std::ranges::transform(features, features.begin(), scaled);
  features.resize(count, scaled(0));
  return features;
}

}  // namespace quire::audio
