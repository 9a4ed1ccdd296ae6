#include "tasks/tts/sentences.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

constexpr std::u32string_view kWideStops = U"。！？．｡।؟";  // need no space after them
constexpr std::u32string_view kNarrowStops = U".!?…";
constexpr std::u32string_view kClosers = U"\"')]}”’»」』）］】》〉*_`";
constexpr std::u32string_view kWideCommas = U"、，；：";
constexpr std::u32string_view kNarrowCommas = U",;:—";

// A name or an example follows these, so a capital letter after them starts no sentence.
constexpr std::array<std::u32string_view, 17> kTitles{U"mr",  U"mrs", U"ms",  U"dr",  U"prof", U"st",
                                                      U"mt",  U"vs",  U"cf",  U"gen", U"rev",  U"capt",
                                                      U"sen", U"mme", U"sgt", U"lt",  U"col"};
// These end a sentence only before a capital letter.
constexpr std::array<std::u32string_view, 29> kShortenings{
    U"etc",    U"no",   U"fig", U"vol", U"inc",  U"ltd", U"co",  U"corp", U"jr",  U"sr",
    U"approx", U"dept", U"est", U"p",   U"pp",   U"ft",  U"oz",  U"al",   U"jan", U"feb",
    U"mar",    U"apr",  U"aug", U"sep", U"sept", U"oct", U"nov", U"dec",  U"ave"};

bool is_one_of(char32_t letter, std::u32string_view set) { return set.find(letter) != std::u32string_view::npos; }
bool is_stop(char32_t letter) { return is_one_of(letter, kWideStops) || is_one_of(letter, kNarrowStops); }
bool is_capital(char32_t letter) { return utf8proc_isupper(static_cast<int>(letter)) != 0; }
bool is_wide(char32_t letter) { return utf8proc_charwidth(static_cast<int>(letter)) == 2; }

// These are said as a word or more each.
bool is_slow_to_say(char32_t letter) {
  const bool is_symbol = text::general_category(letter) == 'S' && !is_one_of(letter, U"`|");
  return is_wide(letter) || text::is_decimal_digit(letter) || is_symbol || is_one_of(letter, U"%&/@");
}

// The start of the pending text, as far as one chunk could reach.
struct ChunkWindow {
  std::u32string letters;
  std::vector<std::size_t> offsets{0};  // in bytes, of each letter and of the end
  bool full = false;                    // more text follows

  ChunkWindow(std::string_view text, int longest, bool complete) {
    for (int length = 0; offsets.back() < text.size();) {
      const std::string_view rest = text.substr(offsets.back());
      if (!complete && text::unfinished_suffix(rest) == rest.size()) return;  // its other bytes may yet come
      const auto [letter, size] = text::first_character(rest);
      length += is_slow_to_say(letter) ? 3 : 1;
      full = length > longest;
      if (full) return;
      letters.push_back(letter);
      offsets.push_back(offsets.back() + size);
    }
  }
};

enum class StopVerdict { ends, goes_on, ends_before_capital };

// Judges a lone full stop by the text before it.
StopVerdict judge_full_stop(std::u32string_view before) {
  std::size_t start = before.size();
  while (start > 0 && (text::is_letter_or_digit(before[start - 1]) || before[start - 1] == U'.')) --start;
  std::u32string word(before.substr(start));
  if (word.empty()) return StopVerdict::ends;
  if (std::ranges::all_of(word, text::is_decimal_digit)) {
    const bool numbers_a_list =
        std::ranges::none_of(before.substr(0, start), text::is_letter_or_digit) && word.size() <= 2;
    return numbers_a_list ? StopVerdict::goes_on : StopVerdict::ends;
  }
  const bool is_initial = word.size() == 1 && is_capital(word[0]) && word != U"I";
  const bool is_dotted =
      word.size() >= 3 && word[word.size() - 2] == U'.' && !text::is_decimal_digit(word.back());  // e.g, U.S
  for (char32_t& letter : word) letter = utf8proc_tolower(static_cast<int>(letter));
  if (is_initial || is_dotted || std::ranges::count(kTitles, word) > 0) return StopVerdict::goes_on;
  return std::ranges::count(kShortenings, word) > 0 ? StopVerdict::ends_before_capital : StopVerdict::ends;
}

// Judges the stops and closing marks in [first, end), which some letter follows.
StopVerdict judge_stops(std::u32string_view text, std::size_t first, std::size_t end) {
  const std::u32string_view marks = text.substr(first, end - first);
  const char32_t next = text[end];
  const bool closed = is_one_of(marks.back(), kClosers);
  if (closed && is_one_of(next, U"とっ")) return StopVerdict::goes_on;  // 「はい。」と言った
  if (marks == U"．" && text::is_decimal_digit(next)) return StopVerdict::goes_on;
  if (marks.find_first_of(kWideStops) != std::u32string_view::npos) return StopVerdict::ends;
  if (is_wide(next) && is_one_of(marks[0], U"!?")) return StopVerdict::ends;
  if (!text::is_white_space(next)) return StopVerdict::goes_on;  // 3.14, example.org
  if (marks.starts_with(U"..") || marks[0] == U'…') return StopVerdict::ends_before_capital;
  const StopVerdict verdict = marks[0] == U'.' ? judge_full_stop(text.substr(0, first)) : StopVerdict::ends;
  return closed && verdict == StopVerdict::ends ? StopVerdict::ends_before_capital : verdict;  // "Why?" she asked
}

// Empty until letters that have arrived settle it.
std::optional<std::size_t> first_sentence_end(std::u32string_view text) {
  const auto skip = [&](std::size_t from, auto&& skipped) {
    return static_cast<std::size_t>(std::find_if_not(text.begin() + from, text.end(), skipped) - text.begin());
  };
  for (std::size_t at = skip(0, text::is_white_space); at < text.size(); ++at) {
    if (text[at] == U'\n') return at + 1;
    if (!is_stop(text[at])) continue;
    const std::size_t end = skip(at, [](char32_t letter) { return is_stop(letter) || is_one_of(letter, kClosers); });
    if (end == text.size()) break;
    const StopVerdict verdict = judge_stops(text, at, end);
    if (verdict == StopVerdict::ends) return end;
    if (verdict == StopVerdict::ends_before_capital) {
      const std::size_t next = skip(end, [](char32_t letter) { return letter == U' '; });
      if (next == text.size()) break;
      if (utf8proc_islower(static_cast<int>(text[next])) == 0 && !text::is_decimal_digit(text[next])) return end;
    }
    at = end - 1;
  }
  return std::nullopt;
}

// Whether it starts with an English word before which a speaker may pause.
bool opens_phrase(std::u32string_view text) {
  constexpr std::array<std::u32string_view, 20> kWords{
      U"and ", U"but ",  U"or ",   U"so ", U"because ", U"if ", U"when ", U"while ", U"where ", U"which ",
      U"who ", U"that ", U"with ", U"in ", U"on ",      U"at ", U"for ",  U"from ",  U"by ",    U"to "};
  return std::ranges::any_of(kWords, [text](std::u32string_view word) { return text.starts_with(word); });
}

// The end of the first clause, or else phrase, that takes long enough to say for the rest of its sentence to be written
// meanwhile. A pause is less natural after a phrase, so that must be longer.
std::optional<std::size_t> opening_clause_end(std::u32string_view text) {
  constexpr std::size_t kShortestClause = 24;
  constexpr std::size_t kShortestPhrase = 36;
  for (std::size_t at = kShortestClause; at < text.size(); ++at) {
    if (!text::is_white_space(text[at])) continue;
    if (is_one_of(text[at - 1], kNarrowCommas)) return at;
    if (at >= kShortestPhrase && opens_phrase(text.substr(at + 1))) return at;
  }
  return std::nullopt;
}

// Where to cut a sentence that is too long: after a clause, else between words, else anywhere.
std::size_t forced_chunk_end(std::u32string_view text) {
  std::optional<std::size_t> between_words;
  for (std::size_t at = text.size() - 1; at > text.size() / 3; --at) {
    const bool blank = text::is_white_space(text[at]);
    if (is_one_of(text[at - 1], kWideCommas) || (blank && is_one_of(text[at - 1], kNarrowCommas))) return at;
    if (blank && !between_words) between_words = at;
  }
  return between_words.value_or(text.size());
}

}  // namespace

std::vector<std::string> SentenceSplitter::add(std::string_view text) {
  pending_ += text;
  return take_chunks(/*complete=*/false);
}

std::vector<std::string> SentenceSplitter::finish() {
  std::vector<std::string> chunks = take_chunks(/*complete=*/true);
  chunks.push_back(std::exchange(pending_, {}));
  return chunks;
}

std::vector<std::string> SentenceSplitter::take_chunks(bool complete) {
  std::vector<std::string> chunks;
  std::string_view rest = pending_;
  while (true) {
    const ChunkWindow window(rest, longest_, complete);
    std::optional<std::size_t> end = first_sentence_end(window.letters);
    if (opens_early_) {
      const auto clause_end =
          opening_clause_end(std::u32string_view(window.letters).substr(0, end.value_or(window.letters.size())));
      if (clause_end) end = clause_end;
    }
    if (!end && window.full) end = forced_chunk_end(window.letters);
    if (!end) break;
    opens_early_ = false;
    chunks.emplace_back(rest.substr(0, window.offsets[*end]));
    rest.remove_prefix(chunks.back().size());
  }
  pending_.erase(0, pending_.size() - rest.size());
  return chunks;
}

}  // namespace quire::tasks
