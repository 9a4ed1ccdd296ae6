#include "audio/dsp/noise_reduction.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

namespace quire::audio {
namespace {

constexpr int kNoiseFrame = 512;  // samples
constexpr int kNoiseHop = kNoiseFrame / 2;
constexpr int kNoiseBins = kNoiseFrame / 2 + 1;
// The last frame's share in the estimate of a bin's speech (Ephraim and Malah's decision-directed rule). Without it,
// chance peaks of the noise would come through as chirps.
constexpr float kSpeechMemory = 0.95F;

using NoiseSpectrum = std::array<std::complex<float>, kNoiseBins>;
using BinPowers = std::array<float, kNoiseBins>;

// The window is applied both ways, and its squares at half overlap sum to one.
class FrameTransform {
 public:
  FrameTransform() {
    if (!forward_ || !inverse_) throw std::bad_alloc();
    for (int at = 0; at < kNoiseFrame; ++at)
      window_[at] = static_cast<float>(std::sin(std::numbers::pi * at / kNoiseFrame));
  }

  // Beyond its ends the signal is zero.
  NoiseSpectrum spectrum_at(const Samples& signal, std::ptrdiff_t start) const {
    std::array<float, kNoiseFrame> frame{};
    for (int at = 0; at < kNoiseFrame; ++at) {
      if (start + at >= 0 && start + at < std::ssize(signal)) frame[at] = signal[start + at] * window_[at];
    }
    NoiseSpectrum spectrum;
    kiss_fftr(forward_.get(), frame.data(), reinterpret_cast<kiss_fft_cpx*>(spectrum.data()));
    return spectrum;
  }

  std::array<float, kNoiseFrame> frame_of(const NoiseSpectrum& spectrum) const {
    std::array<float, kNoiseFrame> frame;
    kiss_fftri(inverse_.get(), reinterpret_cast<const kiss_fft_cpx*>(spectrum.data()), frame.data());
    for (int at = 0; at < kNoiseFrame; ++at) frame[at] *= window_[at] / kNoiseFrame;
    return frame;
  }

 private:
  using Plan = std::unique_ptr<kiss_fftr_state, void (*)(void*)>;

  Plan forward_{kiss_fftr_alloc(kNoiseFrame, 0, nullptr, nullptr), std::free};
  Plan inverse_{kiss_fftr_alloc(kNoiseFrame, 1, nullptr, nullptr), std::free};
  std::array<float, kNoiseFrame> window_{};
};

// Digital silence, as from a muted microphone, says nothing of the noise.
BinPowers noise_powers(const Samples& signal, const FrameTransform& transform) {
  std::vector<std::pair<float, std::ptrdiff_t>> frames;  // energy and start
  for (std::ptrdiff_t start = 0; start + kNoiseFrame <= std::ssize(signal); start += kNoiseHop) {
    const auto first = signal.begin() + start;
    const float energy = std::inner_product(first, first + kNoiseFrame, first, 0.F);
    if (energy > 0) frames.emplace_back(energy, start);
  }
  std::ranges::sort(frames);
  frames.resize(frames.size() / 10);
  BinPowers powers{};
  for (const auto& [energy, start] : frames) {
    const NoiseSpectrum spectrum = transform.spectrum_at(signal, start);
    for (int bin = 0; bin < kNoiseBins; ++bin)
      powers[bin] += std::norm(spectrum[bin]) / static_cast<float>(frames.size());
  }
  return powers;
}

}  // namespace

void reduce_noise(Samples& speech, float decibels) {
  if (decibels <= 0) return;
  const FrameTransform transform;
  const BinPowers noise = noise_powers(speech, transform);
  const float least_gain = std::pow(10.F, -decibels / 20);
  BinPowers kept{};  // of the last frame
  std::array<float, kNoiseFrame> last_frame{};
  for (std::ptrdiff_t start = -kNoiseHop; start < std::ssize(speech); start += kNoiseHop) {
    NoiseSpectrum spectrum = transform.spectrum_at(speech, start);
    for (int bin = 0; bin < kNoiseBins; ++bin) {
      if (noise[bin] == 0) continue;
      const float power = std::norm(spectrum[bin]);
      const float clean = std::lerp(std::max(power - noise[bin], 0.F), kept[bin], kSpeechMemory);
      const float gain = clean / (clean + noise[bin]);
      kept[bin] = gain * gain * power;
      spectrum[bin] *= std::max(gain, least_gain);
    }
    // No later frame reads the first half of this one, so it can be written in place.
    const std::array<float, kNoiseFrame> frame = transform.frame_of(spectrum);
    for (int at = 0; start >= 0 && at < kNoiseHop && start + at < std::ssize(speech); ++at) {
      speech[start + at] = last_frame[kNoiseHop + at] + frame[at];
    }
    last_frame = frame;
  }
}

}  // namespace quire::audio
