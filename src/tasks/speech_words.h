#pragma once

#include <span>
#include <string>
#include <vector>

#include "tasks/speech_window.h"

namespace quire::tasks {

struct WordSpan {
  std::string text;
  // Tokens [first, spoken_end) are the word; punctuation may follow them.
  int first = 0;
  int spoken_end = 0;
};

// Words end at spaces. In scripts that have none they end with each token that completes a character.
std::vector<WordSpan> split_words(std::span<const std::string_view> token_bytes);

// The window's segments on the recording's clock, with their words if the result holds attention weights.
std::vector<Segment> make_segments(const ServedModel& model, const audio::Window& window, WindowResult result);

}  // namespace quire::tasks
