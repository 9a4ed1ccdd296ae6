#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace quire::audio {

struct TurnOptions {
  float threshold = 0.5F;  // 0, 0.5 and 1 ask for speech 4, 12 and 36 dB above the background
  int silence_ms = 500;    // that ends a turn
  int cue_echo_ms = 0;     // for this long from the start, frames dominated by the cue's pitch are not speech
};

struct TurnEdge {
  enum class Kind {
    started,
    stopped,
    only_noise,  // in place of `stopped`: what seemed to start was a steady background
  } kind;
  std::int64_t sample;  // where the speech began or ended, counted from the first sample fed
};

// Finds where a speaker starts and stops, by level against the background. It only looks: the audio is the caller's.
class TurnDetector {
 public:
  TurnDetector(int rate, const TurnOptions& options);

  // The edges do not depend on how the samples are divided among calls.
  std::vector<TurnEdge> feed(std::span<const std::int16_t> samples);

 private:
  void judge_frame(std::vector<TurnEdge>& edges);
  float background() const;
  void look_for_onset(float least, std::vector<TurnEdge>& edges);
  std::int64_t frames_ago(std::int64_t count) const;

  int rate_;
  TurnOptions options_;
  float margin_;  // dB
  std::size_t frame_size_;
  std::vector<std::int16_t> frame_;
  std::int64_t frames_ = 0;
  std::deque<float> audible_;    // the levels of the latest frames that were not digital silence
  std::deque<float> unclaimed_;  // the levels of the latest frames, in which a turn may yet be found to start
  bool speaking_ = false;
  int loud_run_ = 0;
  int quiet_run_ = 0;
  float peak_ = 0;  // of this turn
};

}  // namespace quire::audio
