#pragma once

#include <optional>
#include <span>
#include <vector>

#include "audio/window_cutter.h"
#include "tasks/served_model.h"

namespace quire::tasks {

// What is kept of one window's tokens.
struct WindowReading {
  struct Phrase {
    audio::FrameRange frames;
    Tokens tokens;  // timestamps included
  };
  std::vector<Phrase> phrases;
  // The frame from which the rest of the window must be decoded again.
  std::optional<int> resume;
};

// A segment that opens before this frame has speech in it, and all of that speech is in the window.
int announcements_end(const audio::Window& window);

WindowReading read_window(const ServedModel& model, const audio::Window& window, std::span<const Token> tokens);

// Without timestamps and other special tokens.
Tokens text_tokens(const SpeechFormat& format, std::span<const Token> tokens);
Tokens text_tokens(const SpeechFormat& format, const WindowReading& reading);

}  // namespace quire::tasks
