#pragma once

#include <span>
#include <vector>

#include "audio/samples.h"

namespace quire::audio {

inline constexpr int kFftSize = 400;

// Whisper's input features, as transformers' WhisperFeatureExtractor computes them. Threads may share it.
class LogMel {
 public:
  explicit LogMel(int bins);

  int bins() const { return static_cast<int>(filters_.size()); }

  // At most kWindowSamples at 16 kHz, taken as padded with zeros to that length. Gives [kWindowFrames][bins].
  std::vector<float> features(std::span<const float> samples) const;

 private:
  // One triangle, which covers only a few frequencies.
  struct Filter {
    int first_frequency;
    std::vector<float> weights;
  };

  std::vector<Filter> filters_;
  std::vector<float> hann_;
};

}  // namespace quire::audio
