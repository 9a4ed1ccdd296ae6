#pragma once

#include <span>
#include <vector>

#include "audio/dsp/mel_spectrum.h"

namespace quire::audio {

// Parakeet's input features, as transformers' ParakeetFeatureExtractor computes them. Threads may share it.
class StandardisedMel {
 public:
  static constexpr int kTransformSize = 512;
  static constexpr int kWindowSize = 400;
  static constexpr double kPreemphasis = 0.97;

  explicit StandardisedMel(int bins);

  int bins() const { return spectrum_.bins(); }

  // [whole frames of 10 ms][bins], each bin with a mean of 0 and a deviation of 1. Fewer than two frames have no
  // deviation, and give nothing.
  std::vector<float> features(std::span<const float> samples) const;

 private:
  MelSpectrum spectrum_;
};

}  // namespace quire::audio
