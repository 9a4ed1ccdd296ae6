#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "audio/vad/window_cutter.h"

namespace quire::tasks {

// 30 s that are silent but for this speech.
inline audio::Window speech_window(const std::vector<audio::FrameRange>& speech, bool open_ended = false) {
  const auto samples = std::make_shared<const audio::Samples>(audio::kWindowSamples);
  std::vector<float> probabilities(audio::kWindowFrames);
  // The detector notices the end four frames late.
  for (const auto [start, stop] : speech) {
    std::fill(probabilities.begin() + start, probabilities.begin() + std::min(stop + 4, audio::kWindowFrames), 1);
  }
  return {0, samples, *samples, {*samples, probabilities}, open_ended};
}

}  // namespace quire::tasks
