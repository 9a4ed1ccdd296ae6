#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <string>

#include "audio/channels/downmix.h"
#include "audio/clip.h"
#include "audio/dsp/levels.h"

// Tones that stand for speech and music, and a detector that tells them apart.
namespace quire::audio {

// Speech is a tone below 1 kHz, above -40 dBFS.
inline std::vector<float> hears_low_tones(std::span<const float> samples) {
  std::vector<float> probabilities;
  for (; !samples.empty(); samples = samples.subspan(kVadStepSamples)) {
    const auto step = samples.first(kVadStepSamples);
    const bool is_low = correlation(step.first(step.size() - 1), step.subspan(1)) > 0.92F;
    probabilities.push_back(is_low && power_of(step) > 1e-4F ? 1 : 0);
  }
  return probabilities;
}

// 16 kHz sound, built up a stretch at a time.
struct Scene {
  Samples samples;

  Scene& tone(int milliseconds, double hertz, double level = 0.3) {
    for (int at = 0; at < milliseconds * 16; ++at) {
      samples.push_back(static_cast<float>(level * std::sin(2 * std::numbers::pi * hertz * at / kAsrRate)));
    }
    return *this;
  }
  Scene& quiet(int milliseconds) { return tone(milliseconds, 0); }
  // Syllables of `syllable_ms`, every other one softer.
  Scene& speech(int milliseconds, double hertz = 200, int syllable_ms = 160) {
    for (int at = 0; at < milliseconds; at += syllable_ms) {
      tone(std::min(syllable_ms, milliseconds - at), hertz, at / syllable_ms % 2 == 0 ? 0.3 : 0.1);
    }
    return *this;
  }
  Scene& music(int milliseconds) { return speech(milliseconds, 3000); }
  Clip clip() const { return to_clip(samples, kAsrRate); }
};

// A float WAV file whose header claims `claimed` bytes of data.
inline std::string float_wav(const Samples& interleaved, std::optional<std::uint32_t> claimed = {},
                             std::uint16_t channels = 1, std::uint32_t rate = kAsrRate) {
  const auto bytes = [](auto value) { return std::string(reinterpret_cast<const char*>(&value), sizeof value); };
  const std::string data(reinterpret_cast<const char*>(interleaved.data()), interleaved.size() * sizeof(float));
  const std::uint32_t length = claimed.value_or(data.size());
  return "RIFF" + bytes(length + 36) + "WAVEfmt " + bytes(16) + bytes(std::uint16_t{3}) + bytes(channels) +
         bytes(rate) + bytes(rate * channels * 4) + bytes(static_cast<std::uint16_t>(channels * 4)) +
         bytes(std::uint16_t{32}) + "data" + bytes(length) + data;
}

inline Samples all_of(Source& source) {
  Samples samples;
  source.read(std::numeric_limits<std::size_t>::max(), samples);
  return samples;
}

inline Samples decode(Recording recording) { return all_of(*downmix({std::move(recording)}, hears_low_tones)); }

}  // namespace quire::audio
