#include "tasks/speech_words.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/ascii.h"
#include "tasks/speech_format.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
bool written_without_spaces(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kScripts[] = {{0x0E00, 0x109F},  {0x1780, 0x17FF}, {0x3000, 0x312F},
                                                        {0x3400, 0x9FFF},  {0xF900, 0xFAFF}, {0xFF00, 0xFF9F},
                                                        {0x20000, 0x3FFFF}};
  return std::ranges::any_of(kScripts, [&](auto script) { return code >= script.first && code <= script.second; });
}

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_unspoken(std::string_view piece) {
  for (; !piece.empty(); piece.remove_prefix(text::first_character(piece).size)) {
    const char32_t code = text::first_character(piece).code;
    const auto category = category_of(code);
    if (!text::is_white_space(code) && (category < UTF8PROC_CATEGORY_PC || category > UTF8PROC_CATEGORY_PO))
      return false;
  }
  return true;
}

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

std::string without_trailing_space(std::string text) {
  text.erase(text.find_last_not_of(kWhitespace) + 1);
  return text;
}

struct TimedWord : audio::FrameRange {
  std::optional<int> timestamp;  // of the segment that it opens, until a pause has placed it
};

// Attention and timestamps say which word follows a pause, but the sound says much better when it begins.
void fit_to_pauses(std::vector<TimedWord>& words, const audio::Loudness& loudness) {
  constexpr int kShortestPause = 10;
  constexpr int kReach = 25;
  constexpr int kAttack = 2;  // a word begins a little before it is loud enough to end the pause
  if (words.empty()) return;
  for (const audio::FrameRange pause : loudness.pauses(kShortestPause)) {
    const auto from_pause = [&](int frame) { return std::max({pause.start - frame, frame - pause.end, 0}); };
    const auto distance = [&](const TimedWord& word) {
      const bool announced = word.timestamp && from_pause(*word.timestamp) <= kReach;
      return from_pause(word.start) - (announced ? kReach : 0);
    };
    const auto after = std::ranges::min_element(words, {}, distance);
    if (pause.end == loudness.frames()) {
      if (pause.start > words.back().start) words.back().end = std::min(words.back().end, pause.start);
    } else if (distance(*after) <= kReach) {
      after->start = pause.end - kAttack;
      after->timestamp.reset();
      if (after != words.begin()) after[-1].end = std::min(after[-1].end, pause.start);
    }
  }
  int earliest = loudness.sound().start;
  for (TimedWord& word : words) {
    word.start = std::max(word.start, earliest);
    word.end = std::max(word.end, word.start);
    earliest = word.start;
  }
  for (std::size_t i = 1; i < words.size(); ++i) words[i - 1].end = std::min(words[i - 1].end, words[i].start);
}

void add_words(const ServedModel& model, const audio::Window& window, WindowResult& result,
               std::vector<Segment>& segments) {
  const int rows = result.attention.rows - 1;
  const std::vector<int> columns = audio::align_rows(std::move(result.attention), rows);
  std::vector<TimedWord> frames;
  int offset = 0;
  auto phrase = result.reading.phrases.begin();
  for (Segment& segment : segments) {
    const int timestamp = phrase++->frames.start;
    std::vector<std::string_view> bytes;
    for (const Token token : text_tokens(*model.speech, segment.tokens))
      bytes.push_back(model.tokenizer.bytes_of(token));
    for (WordSpan& word : split_words(bytes)) {
      frames.push_back({{2 * columns[offset + word.first], 2 * columns[offset + word.spoken_end]},
                        segment.words.empty() ? std::optional(timestamp) : std::nullopt});
      segment.words.push_back({std::move(word.text)});
    }
    offset += static_cast<int>(bytes.size());
  }
  fit_to_pauses(frames, window.loudness);

  const int limit = result.reading.resume.value_or(window.loudness.frames());
  auto range = frames.begin();
  double earliest = window.seconds_at(0);
  for (Segment& segment : segments) {
    for (Word& word : segment.words) {
      word.start = window.seconds_at(std::min(range->start, limit));
      word.end = window.seconds_at(std::min(range->end, limit));
      ++range;
    }
    segment.start = segment.words.empty() ? earliest : segment.words.front().start;
    segment.end = earliest = segment.words.empty() ? earliest : segment.words.back().end;
  }
}

}  // namespace

std::vector<WordSpan> split_words(std::span<const std::string_view> token_bytes) {
  std::vector<WordSpan> words;
  std::string unfinished;
  std::string unspoken;  // spaces and punctuation that wait for the next word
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
      if (piece.starts_with(' ') && !words.empty()) words.back().text += std::exchange(unspoken, {});
      words.push_back({std::exchange(unspoken, {}) + piece, first, end});
    } else {
      unspoken += piece;
    }
    first = end;
  }
  if (!words.empty()) words.back().text += unspoken;
  for (WordSpan& word : words) word.text = std::string(trim(word.text));
  return words;
}

std::vector<Segment> make_segments(const ServedModel& model, const audio::Window& window, WindowResult result) {
  std::vector<Segment> segments;
  for (auto& [frames, tokens] : result.reading.phrases) {
    std::string text = without_trailing_space(model.tokenizer.decode(text_tokens(*model.speech, tokens), false));
    segments.push_back({.window_start = window.seconds_at(0),
                        .start = window.seconds_at(frames.start),
                        .end = window.seconds_at(frames.end),
                        .text = std::move(text),
                        .tokens = std::move(tokens),
                        .quality = result.quality});
  }
  if (result.attention.rows > 0) add_words(model, window, result, segments);
  std::erase_if(segments, [](const Segment& segment) { return segment.text.empty(); });
  return segments;
}

}  // namespace quire::tasks
