#pragma once

#include <variant>
#include <vector>

#include "tasks/asr/window/window_decoder.h"

namespace quire::tasks {

// What comes of one decode of a window.
struct WindowReview {
  // In order of time: text to keep, and parts to decode by themselves. Each part is shorter than the window, or has no
  // prompt where the window had one, so this comes to an end.
  std::vector<std::variant<Segment, WindowTask>> pieces;
  int end = 0;  // the frame up to which the pieces account for the window
};

WindowReview review_window(const runtime::WhisperModel& model, const TranscriptionOptions& options,
                           const WindowTask& task, WindowResult result);

}  // namespace quire::tasks
