#include "audio/dsp/log_mel.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numbers>
#include <numeric>

#include "base/arithmetic.h"

namespace quire::audio {
namespace {

constexpr int kFrequencies = kFftSize / 2 + 1;
constexpr float kLeastPower = 1e-10F;
constexpr float kDecadesKept = 8;

// Slaney's scale: linear below 1 kHz (15 mel), logarithmic above.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMel = 15;
const double kLogPerMel = std::log(6.4) / 27;

double hertz_of(double mel) {
  return mel < kKneeMel ? mel * kKneeHertz / kKneeMel : kKneeHertz * std::exp((mel - kKneeMel) * kLogPerMel);
}

// The window is padded with zeros to 30 s, and then mirrored at both ends.
float padded_sample(std::span<const float> samples, std::ptrdiff_t index) {
  constexpr std::ptrdiff_t kLast = kWindowSamples - 1;
  const std::size_t mirrored = index > kLast ? 2 * kLast - index : std::abs(index);
  return mirrored < samples.size() ? samples[mirrored] : 0;
}

// Within full scale the mean power is at most 1. Far above that, the file holds 16-bit values saved as floats.
float power_gain(std::span<const float> samples) {
  const double energy = std::transform_reduce(samples.begin(), samples.end(), samples.begin(), 0.0);
  return energy > 64.0 * static_cast<double>(samples.size()) ? 0x1p-30F : 1;
}

}  // namespace

LogMel::LogMel(int bins) : hann_(kFftSize) {
  for (int i = 0; i < kFftSize; ++i)
    hann_[i] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / kFftSize));
  const double step = (kKneeMel + std::log(kAsrRate / 2.0 / kKneeHertz) / kLogPerMel) / (bins + 1);
  for (int bin = 0; bin < bins; ++bin) {
    const double low = hertz_of(bin * step);
    const double peak = hertz_of((bin + 1) * step);
    const double high = hertz_of((bin + 2) * step);
    Filter filter{};
    for (int frequency = 0; frequency < kFrequencies; ++frequency) {
      const double hertz = static_cast<double>(frequency) * kAsrRate / kFftSize;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first_frequency = frequency;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
    filters_.push_back(std::move(filter));
  }
}

std::vector<float> LogMel::features(std::span<const float> samples) const {
  // A plan holds scratch space, so threads cannot share one.
  const std::unique_ptr<kiss_fftr_state, void (*)(void*)> plan(kiss_fftr_alloc(kFftSize, 0, nullptr, nullptr),
                                                               std::free);
  if (!plan) throw std::bad_alloc();
  const int frames = std::min<int>(kWindowFrames, divide_up(samples.size() + kFftSize / 2, kFrameSamples));
  std::vector<float> features;
  features.reserve(kWindowFrames * filters_.size());
  std::array<float, kFftSize> frame;
  std::array<kiss_fft_cpx, kFrequencies> spectrum;
  std::array<float, kFrequencies> power;
  const float gain = power_gain(samples);
  float loudest = kLeastPower;
  for (int index = 0; index < frames; ++index) {
    const std::ptrdiff_t first = index * kFrameSamples - kFftSize / 2;
    if (first >= 0 && first + kFftSize <= std::ssize(samples)) {
      for (int i = 0; i < kFftSize; ++i) frame[i] = hann_[i] * samples[first + i];
    } else {
      for (int i = 0; i < kFftSize; ++i) frame[i] = hann_[i] * padded_sample(samples, first + i);
    }
    kiss_fftr(plan.get(), frame.data(), spectrum.data());
    for (int i = 0; i < kFrequencies; ++i)
      power[i] = gain * (spectrum[i].r * spectrum[i].r + spectrum[i].i * spectrum[i].i);
    for (const Filter& filter : filters_) {
      features.push_back(std::inner_product(filter.weights.begin(), filter.weights.end(),
                                            power.begin() + filter.first_frequency, 0.F));
      loudest = std::max(loudest, features.back());
    }
  }
  const float least = std::max(kLeastPower, loudest * std::pow(10.0F, -kDecadesKept));
  const auto scaled = [least](float value) {
    return std::log(std::max(value, least)) * (std::numbers::log10e_v<float> / 4) + 1;
  };
  std::ranges::transform(features, features.begin(), scaled);
  features.resize(kWindowFrames * filters_.size(), scaled(0));
  return features;
}

}  // namespace quire::audio
