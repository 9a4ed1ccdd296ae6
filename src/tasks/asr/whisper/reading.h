#pragma once

#include <span>
#include <vector>

#include "audio/vad/window_cutter.h"
#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/words.h"

namespace quire::tasks {

// The text between two timestamps.
struct Phrase {
  audio::FrameRange frames;
  Tokens tokens;                 // timestamps included
  float logprob = 0;             // the sum over its text tokens
  std::vector<TimedWord> words;  // once they are aligned; they count only the text tokens
};

// What is kept of one window's tokens.
struct WindowReading {
  std::vector<Phrase> phrases;
  // The reading stops at this frame. The next window starts there after an open-ended one.
  int end = 0;
};

// The frame after which there is nothing to hear.
int content_end(const audio::Activity& activity);
// A segment that opens before this frame has speech in it, and all of that speech is in the window.
int empty_segment_limit(const audio::Window& window);

WindowReading read_window(const runtime::WhisperModel& model, const audio::Window& window,
                          std::span<const Token> tokens, std::span<const float> logprobs);

// Whether the last phrase has no room in the window: it ends well after it, or is far too brief for its text.
bool runs_past_the_end(const runtime::WhisperModel& model, const audio::Window& window, std::span<const Token> tokens,
                       std::span<const float> logprobs);

// Without timestamps and other special tokens.
Tokens text_tokens(const runtime::WhisperFormat& format, std::span<const Token> tokens);
Tokens text_tokens(const runtime::WhisperFormat& format, const WindowReading& reading);
// They count only the text tokens.
std::vector<WordSpan> words_in(const runtime::WhisperModel& model, std::span<const Token> tokens);

}  // namespace quire::tasks
