#include "tasks/asr/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_unspoken(std::string_view piece) { return letters_of(piece).empty(); }

bool starts_word(std::string_view before, std::string_view piece) {
  const char32_t first = text::first_character(piece).code;
  if (text::is_white_space(first)) return true;
  if (!written_without_spaces(first) && !written_without_spaces(text::last_character(before).code)) return false;
  const auto category = category_of(first);
  if (category == UTF8PROC_CATEGORY_PS) return true;  // an opening bracket
  // Marks, and modifier letters such as the long vowel sign of kana, belong to the character before them.
  const bool modifies =
      category == UTF8PROC_CATEGORY_LM || (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME);
  return !modifies && !is_unspoken(piece);
}

}  // namespace

bool written_without_spaces(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kScripts[] = {{0x0E00, 0x109F},  {0x1780, 0x17FF}, {0x3000, 0x312F},
                                                        {0x3400, 0x9FFF},  {0xF900, 0xFAFF}, {0xFF00, 0xFF9F},
                                                        {0x20000, 0x3FFFF}};
  return std::ranges::any_of(kScripts, [&](auto script) { return code >= script.first && code <= script.second; });
}

std::u32string letters_of(std::string_view text) {
  std::u32string letters;
  for (const char32_t code : text::code_points_of(text)) {
    if (text::is_white_space(code) || text::general_category(code) == 'P') continue;
    letters.push_back(static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code))));
  }
  return letters;
}

std::vector<WordSpan> split_words(std::span<const std::string_view> token_bytes) {
  std::vector<WordSpan> words;
  std::string unfinished;
  std::string unspoken;  // spaces and punctuation that wait for the next word
  int begin = 0;         // of those
  int first = 0;
  for (int end = 1; end <= std::ssize(token_bytes); ++end) {
    unfinished += token_bytes[end - 1];
    if (unfinished.empty() || (text::unfinished_suffix(unfinished) > 0 && end < std::ssize(token_bytes))) continue;
    const std::string piece = text::valid_utf8(std::exchange(unfinished, {}));
    const bool spoken = !is_unspoken(piece);
    if (!words.empty() && unspoken.empty() && !starts_word(words.back().text, piece)) {
      words.back().text += piece;
      if (spoken) words.back().spoken_end = end;
    } else if (spoken) {
      // Punctuation between two spaces, as French has it, closes the last word.
      if (piece.starts_with(' ') && !words.empty()) {
        words.back().text += std::exchange(unspoken, {});
        begin = first;
      }
      words.push_back({std::exchange(unspoken, {}) + piece, begin, first, end});
    } else {
      unspoken += piece;
    }
    first = end;
    if (unspoken.empty()) begin = end;
  }
  if (!words.empty()) words.back().text += unspoken;
  for (WordSpan& word : words) word.text = std::string(trim(word.text));
  return words;
}

void fit_to_pauses(const std::vector<TimedWord*>& words, const audio::Activity& activity) {
  // In frames.
  constexpr int kShortestPause = 10;
  constexpr int kAnchorError = 20;
  constexpr int kLatestStart = 25;
  for (const audio::FrameRange pause : activity.pauses()) {
    if (pause.length() < kShortestPause) continue;
    const int error = std::min(kAnchorError, pause.length() / 2);
    bool follows_pause = true;
    for (TimedWord* word : words) {
      const int middle = word->anchor.middle();
      if (middle < pause.start + error && pause.start > 0) {
        word->frames.end = std::min(word->frames.end, pause.start);
      } else if (middle >= pause.end - error && pause.end < activity.frames()) {
        if (word->frames.start < pause.end + (follows_pause ? kLatestStart : 0)) word->frames.start = pause.end;
        follows_pause = false;
      }
    }
  }
  int earliest = 0;
  for (TimedWord* word : words) {
    word->frames.start = std::max(word->frames.start, earliest);
    word->frames.end = std::max(word->frames.end, word->frames.start);
    earliest = word->frames.start;
  }
  for (std::size_t at = 1; at < words.size(); ++at) {
    words[at - 1]->frames.end = std::min(words[at - 1]->frames.end, words[at]->frames.start);
  }
}

}  // namespace quire::tasks
