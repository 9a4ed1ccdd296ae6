#include "tasks/tts/early_sound.h"

#include <utility>

namespace quire::tasks {

void EarlySound::add(const audio::Clip& passage, double seconds_taken) {
  if (!resampler_) resampler_.emplace(passage.rate, rate_);
  resampler_->push(audio::to_floats(passage.samples), held_);
  may_play_ |= static_cast<double>(held_.size()) / rate_ > 2 * seconds_taken;
}

audio::Clip EarlySound::take(bool is_last) {
  if (is_last && resampler_) resampler_->flush(held_);
  return audio::to_clip(std::exchange(held_, {}), rate_);
}

}  // namespace quire::tasks
