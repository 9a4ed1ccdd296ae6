#include "tasks/tts/clauses.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <regex>

#include "tasks/tts/speakable.h"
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
  const bool is_spaced = is_last || std::ranges::any_of(gap, is_blank);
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

struct Currency {
  std::string_view sign;
  std::string_view unit;
  std::string_view one_hundredth;
  std::string_view hundredths;
};

// The groups are those of the pattern in with_prices_in_words().
std::string price_in_words(const std::smatch& price) {
  constexpr std::array<Currency, 3> kCurrencies{
      {{"$", "dollar", "cent", "cents"}, {"€", "euro", "cent", "cents"}, {"£", "pound", "penny", "pence"}}};
  const std::string sign = price.str(1);
  const Currency& currency = *std::ranges::find(kCurrencies, sign, &Currency::sign);
  const std::string whole = price.str(2);
  const std::string fraction = price.str(3);
  if (price[4].matched || (price[3].matched && fraction.size() != 3))
    return fmt::format("{}{}{} {}s", whole, fraction, price.str(4), currency.unit);
  std::string units = fmt::format("{} {}{}", whole, currency.unit, whole == "1" ? "" : "s");
  const int hundredths = fraction.empty() ? 0 : std::stoi(fraction.substr(1));
  if (hundredths == 0) return units;
  return fmt::format("{}{} {}", whole == "0" ? "" : units + " ", hundredths,
                     hundredths == 1 ? currency.one_hundredth : currency.hundredths);
}

}  // namespace

std::vector<Clause> clauses_of(std::string_view sentence) {
  const std::u32string letters = text::code_points_of(sentence);
  std::vector<Clause> clauses;
  auto start = letters.begin();
  for (auto word = std::ranges::find_if(letters, is_letter_or_digit); word != letters.end();) {
    const auto gap_start = std::find_if_not(word, letters.end(), is_letter_or_digit);
    word = std::find_if(gap_start, letters.end(), is_letter_or_digit);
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

std::string with_prices_in_words(std::string_view sentence) {
  static const std::regex kPrice(
      R"((\$|€|£)(\d+(?:,\d{3})*)(\.\d+)?( (?:thousand|million|billion|trillion))?(?![A-Za-z0-9]|[-.,]\d))",
      std::regex::icase);
  std::string rest(sentence);
  std::string words;
  for (std::smatch price; std::regex_search(rest, price, kPrice); rest = price.suffix()) {
    words += price.prefix();
    // As in US$5. A minus sign must stay beside its number.
    if (!words.empty() && is_letter_or_digit(text::last_character(words).code)) words += ' ';
    words += price_in_words(price);
  }
  return words + rest;
}

}  // namespace quire::tasks
