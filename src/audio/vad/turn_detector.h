#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audio/dsp/resampler.h"
#include "audio/vad/speech_detector.h"

namespace quire::audio {

struct TurnOptions {
  float threshold = kSpeechStarts;  // the probability of speech that starts a turn
  int silence_ms = 500;             // that ends one
  int cue_echo_ms = 0;              // for this long from the start, what is dominated by the cue's pitch is not speech
};

struct TurnEdge {
  enum class Kind { started, stopped } kind;
  std::int64_t sample;  // where the speech began or ended, counted from the first sample fed
};

// Finds where a speaker starts and stops. It only looks: the audio is the caller's.
class TurnDetector {
 public:
  TurnDetector(int rate, const TurnOptions& options, VadModel model);

  // The edges do not depend on how the samples are divided among calls.
  std::vector<TurnEdge> feed(std::span<const std::int16_t> samples);

 private:
  void judge_step(std::span<float> step, std::vector<TurnEdge>& edges);

  int rate_;
  TurnOptions options_;
  Resampler resampler_;
  SpeechDetector detector_;
  Samples pending_;  // at 16 kHz: less than a step, between calls
  std::int64_t steps_ = 0;
  bool speaking_ = false;
  int run_ = 0;  // the latest steps that speak against speaking_
};

}  // namespace quire::audio
