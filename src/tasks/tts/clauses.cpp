#include "tasks/tts/clauses.h"

#include <algorithm>
#include <array>

#include "text/unicode.h"
#include "text/utf8.h"

namespace quire::tasks {
namespace {

// The mark that a voice knows for a character, or 0. One in ASCII may also stand inside a number or an address.
char clause_mark_of(char32_t letter) {
  constexpr std::array<std::pair<std::u32string_view, char>, 6> kMarks{
      {{U"?？؟", '?'}, {U"!！", '!'}, {U".…。।۔", '.'}, {U";；؛", ';'}, {U":：", ':'}, {U",—，、،", ','}}};
  for (const auto& [letters, mark] : kMarks) {
    if (letters.find(letter) != std::u32string_view::npos) return mark;
  }
  return 0;
}

// `gap` is all that stands between two words, or after the last.
char mark_of_gap(std::u32string_view gap, bool is_last) {
  const bool is_spaced = is_last || std::ranges::any_of(gap, text::is_white_space);
  const auto has = [gap](std::u32string_view part) { return gap.find(part) != std::u32string_view::npos; };
  char found = 0;
  for (const char32_t letter : gap) {
    const char mark = letter > 0x7F || is_spaced ? clause_mark_of(letter) : '\0';
    if (mark != 0 && found != '?' && (mark != '.' || is_last)) found = mark;
  }
  const bool is_pause = has(U"…") || has(U"...") || has(U" – ") || has(U"--");
  return found == 0 && is_pause && !is_last ? ',' : found;
}

// What follows the last mark and its closing quotes, such as an opening quote or a minus sign, belongs to the next
// word.
std::size_t clause_end_in(std::u32string_view gap) {
  const std::size_t blank = gap.rfind(U' ');
  return blank == std::u32string_view::npos ? gap.size() : blank;
}

}  // namespace

std::vector<Clause> clauses_of(std::string_view sentence) {
  const std::u32string letters = text::code_points_of(sentence);
  std::vector<Clause> clauses;
  auto start = letters.begin();
  for (auto word = std::ranges::find_if(letters, text::is_letter_or_digit); word != letters.end();) {
    const auto gap_start = std::find_if_not(word, letters.end(), text::is_letter_or_digit);
    word = std::find_if(gap_start, letters.end(), text::is_letter_or_digit);
    const std::u32string_view gap(gap_start, word);
    const bool is_last = word == letters.end();
    const char mark = mark_of_gap(gap, is_last);
    if (mark == 0 && !is_last) continue;
    const auto end = is_last ? word : gap_start + static_cast<std::ptrdiff_t>(clause_end_in(gap));
    clauses.push_back({text::utf8_of(std::u32string_view(start, end)), std::string(mark == 0 ? 0 : 1, mark)});
    start = end;
  }
  if (clauses.empty()) clauses.push_back({std::string(sentence), ""});
  return clauses;
}

}  // namespace quire::tasks
