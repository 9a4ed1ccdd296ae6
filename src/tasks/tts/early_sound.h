#pragma once

#include <optional>

#include "audio/clip.h"
#include "audio/dsp/resampler.h"

namespace quire::tasks {

// The start of a sentence that is still being made. It is held until the rest is likely to come in time, since a gap
// inside a word is worse than a later start. Its pieces are at the listener's rate, and join with no seam.
class EarlySound {
 public:
  explicit EarlySound(int rate) : rate_(rate) {}

  // The next passage may take twice the seconds that this one took to make.
  void add(const audio::Clip& passage, double seconds_taken);
  bool may_play() const { return may_play_; }
  // What has come since the last call. With `is_last`, all of it.
  audio::Clip take(bool is_last);

 private:
  int rate_;
  std::optional<audio::Resampler> resampler_;
  audio::Samples held_;
  bool may_play_ = false;
};

}  // namespace quire::tasks
