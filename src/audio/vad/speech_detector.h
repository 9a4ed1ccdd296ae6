#pragma once

#include <functional>
#include <span>
#include <vector>

#include "audio/samples.h"

namespace quire::audio {

inline constexpr int kVadStepSamples = 512;
// Silero's own thresholds: speech starts at the first, and goes on until below the second.
inline constexpr float kSpeechStarts = 0.5F;
inline constexpr float kSpeechEnds = 0.35F;

// Takes the next whole steps of one stream, and gives the probability that each is speech. A copy is another stream.
using VadModel = std::function<std::vector<float>(std::span<const float>)>;

// Listens for speech in a stream at 16 kHz, at whatever level it was recorded.
class SpeechDetector {
 public:
  explicit SpeechDetector(VadModel model) : model_(std::move(model)) {}

  // A probability for each step that these samples complete. How they are divided among calls changes nothing.
  std::vector<float> feed(std::span<const float> samples);

 private:
  void judge_steps(std::vector<float>& probabilities);
  bool adjust_level(std::span<float> step);

  VadModel model_;
  Samples pending_;
  float peak_ = 0;  // the power of the loudest recent step, fading
  int silent_steps_ = 0;
};

}  // namespace quire::audio
