#include "audio/dsp/mel_spectrum.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numbers>
#include <numeric>

#include "audio/samples.h"

namespace quire::audio {
namespace {

// Slaney's scale: linear below 1 kHz (15 mel), logarithmic above.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMel = 15;
const double kLogPerMel = std::log(6.4) / 27;

double hertz_of(double mel) {
  return mel < kKneeMel ? mel * kKneeHertz / kKneeMel : kKneeHertz * std::exp((mel - kKneeMel) * kLogPerMel);
}

// Within full scale the mean power is at most 1. Far above that, the file holds 16-bit values saved as floats.
float power_gain(std::span<const float> samples) {
  const double energy = std::transform_reduce(samples.begin(), samples.end(), samples.begin(), 0.0);
  return energy > 64.0 * static_cast<double>(samples.size()) ? 0x1p-30F : 1;
}

}  // namespace

MelSpectrum::MelSpectrum(int bins, int fft_size, int frame_size, int hann_period)
    : hann_(frame_size), fft_size_(fft_size) {
  for (int i = 0; i < frame_size; ++i) {
    hann_[i] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / hann_period));
  }

  const double step = (kKneeMel + std::log(kAsrRate / 2.0 / kKneeHertz) / kLogPerMel) / (bins + 1);
  for (int bin = 0; bin < bins; ++bin) {
    const double low = hertz_of(bin * step);
    const double peak = hertz_of((bin + 1) * step);
    const double high = hertz_of((bin + 2) * step);
    Filter filter{};
    for (int frequency = 0; frequency <= fft_size / 2; ++frequency) {
      const double hertz = static_cast<double>(frequency) * kAsrRate / fft_size;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first_frequency = frequency;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
    filters_.push_back(std::move(filter));
  }
}

void MelSpectrum::measure(std::span<const float> samples, int frames, const FillFrame& fill,
                          std::vector<float>& powers) const {
  // A plan holds scratch space, so threads cannot share one.
  const std::unique_ptr<kiss_fftr_state, void (*)(void*)> plan(kiss_fftr_alloc(fft_size_, 0, nullptr, nullptr),
                                                               std::free);
  if (!plan) throw std::bad_alloc();
  std::vector<float> frame(fft_size_);
  std::vector<kiss_fft_cpx> spectrum(fft_size_ / 2 + 1);
  std::vector<float> power(spectrum.size());
  const float gain = power_gain(samples);
  for (int index = 0; index < frames; ++index) {
    fill(index, std::span(frame).first(hann_.size()));
    for (std::size_t i = 0; i < hann_.size(); ++i) frame[i] *= hann_[i];
    kiss_fftr(plan.get(), frame.data(), spectrum.data());
    for (std::size_t i = 0; i < power.size(); ++i)
      power[i] = gain * (spectrum[i].r * spectrum[i].r + spectrum[i].i * spectrum[i].i);
    for (const Filter& filter : filters_) {
      powers.push_back(std::inner_product(filter.weights.begin(), filter.weights.end(),
                                          power.begin() + filter.first_frequency, 0.F));
    }
  }
}

}  // namespace quire::audio
