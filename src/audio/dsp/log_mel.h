#pragma once

#include <span>
#include <vector>

#include "audio/dsp/mel_spectrum.h"
#include "audio/samples.h"

namespace quire::audio {

inline constexpr int kFftSize = 400;

// Whisper's input features, as transformers' WhisperFeatureExtractor computes them. Threads may share it.
class LogMel {
 public:
  explicit LogMel(int bins);

  int bins() const { return spectrum_.bins(); }

  // At most kWindowSamples at 16 kHz, taken as padded with zeros to that length. Gives [kWindowFrames][bins].
  std::vector<float> features(std::span<const float> samples) const;

 private:
  MelSpectrum spectrum_;
};

}  // namespace quire::audio
