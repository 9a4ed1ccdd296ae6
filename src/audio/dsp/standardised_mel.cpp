#include "audio/dsp/standardised_mel.h"

#include <cmath>

#include "audio/samples.h"

namespace quire::audio {
namespace {

constexpr float kAddedPower = 0x1p-24F;
constexpr double kAddedDeviation = 1e-5;

// Zero outside the recording.
float emphasised(std::span<const float> samples, std::ptrdiff_t index) {
  if (index < 0 || index >= std::ssize(samples)) return 0;
  return index == 0 ? samples[0]
                    : samples[index] - static_cast<float>(StandardisedMel::kPreemphasis) * samples[index - 1];
}

void standardise(std::vector<float>& features, std::size_t bins) {
  const auto for_each_value = [&](const auto& body) {
    for (std::size_t first = 0; first < features.size(); first += bins) {
      for (std::size_t bin = 0; bin < bins; ++bin) body(features[first + bin], bin);
    }
  };
  const double frames = static_cast<double>(features.size()) / static_cast<double>(bins);
  std::vector<double> means(bins);
  for_each_value([&](float value, std::size_t bin) { means[bin] += value; });
  for (double& mean : means) mean /= frames;
  std::vector<double> factors(bins);
  for_each_value([&](float value, std::size_t bin) { factors[bin] += (value - means[bin]) * (value - means[bin]); });
  for (double& factor : factors) factor = 1 / (std::sqrt(factor / (frames - 1)) + kAddedDeviation);
  for_each_value(
      [&](float& value, std::size_t bin) { value = static_cast<float>((value - means[bin]) * factors[bin]); });
}

}  // namespace

StandardisedMel::StandardisedMel(int bins)
    : spectrum_(bins, kTransformSize, kWindowSize, /*hann_period=*/kWindowSize - 1) {}

std::vector<float> StandardisedMel::features(std::span<const float> samples) const {
  const auto frames = static_cast<int>(samples.size() / kFrameSamples);
  if (frames < 2) return {};
  // Where the window lies among its zeros changes no power.
  const auto fill = [&](int index, std::span<float> frame) {
    const std::ptrdiff_t first = index * kFrameSamples - kWindowSize / 2;
    for (int i = 0; i < kWindowSize; ++i) frame[i] = emphasised(samples, first + i);
  };
  std::vector<float> features;
  features.reserve(static_cast<std::size_t>(frames) * bins());
  spectrum_.measure(samples, frames, fill, features);
  for (float& value : features) value = std::log(value + kAddedPower);
  standardise(features, bins());
  return features;
}

}  // namespace quire::audio
