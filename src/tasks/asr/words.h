#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audio/vad/activity.h"

namespace quire::tasks {

// In frames. Another speaker may have the floor in a longer pause.
inline constexpr int kSpeakersPause = 70;

struct WordSpan {
  std::string text;
  // Tokens [first, spoken_end) are the word. Punctuation may stand from `begin` up to them, and after them.
  int begin = 0;
  int first = 0;
  int spoken_end = 0;
};

struct TimedWord : WordSpan {
  audio::FrameRange frames;
  // From where the model looks hardest for its first token to where it does for its last. Unlike `frames`, this never
  // stretches over audio that the model passed over.
  audio::FrameRange anchor;
};

// Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
bool written_without_spaces(char32_t code);
// In lower case, without spaces or punctuation.
std::u32string letters_of(std::string_view text);

// Words end at spaces. In scripts that have none they end with each token that completes a character.
std::vector<WordSpan> split_words(std::span<const std::string_view> token_bytes);

// A word's time may run on through any pause beside it. Its anchor says on which side it is spoken, and the detector
// says much better than the model where the speech on that side ends or begins.
void fit_to_pauses(const std::vector<TimedWord*>& words, const audio::Activity& activity);

}  // namespace quire::tasks
