#include "execution/equation_words.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace quire::execution {
namespace {

using WordKind = EquationWord::Kind;

constexpr std::array<std::string_view, 7> kThousandsSeparators{",", "_", "'", " ", "\u00a0", "\u2009", "\u202f"};
constexpr std::array<std::string_view, 5> kBlanks{" ", "\t", "\u00a0", "\u2009", "\u202f"};
constexpr std::array<std::pair<std::string_view, WordKind>, 15> kSymbols{{{"**", WordKind::unknown_operator},
                                                                          {"^", WordKind::unknown_operator},
                                                                          {"%", WordKind::unknown_operator},
                                                                          {"*", WordKind::times},
                                                                          {"×", WordKind::times},
                                                                          {"·", WordKind::times},
                                                                          {"/", WordKind::over},
                                                                          {"÷", WordKind::over},
                                                                          {"+", WordKind::plus},
                                                                          {"-", WordKind::minus},
                                                                          {"−", WordKind::minus},
                                                                          {"(", WordKind::open},
                                                                          {")", WordKind::close},
                                                                          {"==", WordKind::equals},
                                                                          {"=", WordKind::equals}}};

bool digit_at(std::string_view text, std::size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; }

bool letter_at(std::string_view text, std::size_t at) {
  return at < text.size() && (text[at] | 0x20) >= 'a' && (text[at] | 0x20) <= 'z';
}

EquationWord number_at(std::string_view text, std::size_t begin) {
  EquationWord word{WordKind::number, {begin, begin}};
  std::size_t& at = word.span.end;
  const auto take_digits = [&] {
    int count = 0;
    for (; digit_at(text, at); ++at, ++count) word.number = word.number * 10 + (text[at] - '0');
    return count;
  };
  const auto group_follows = [&](std::string_view separator) {
    const std::size_t first = at + separator.size();
    return text.substr(at).starts_with(separator) && digit_at(text, first) && digit_at(text, first + 1) &&
           digit_at(text, first + 2) && !digit_at(text, first + 3);
  };
  if (take_digits() <= 3) {
    const auto* separator = std::ranges::find_if(kThousandsSeparators, group_follows);
    if (separator != kThousandsSeparators.end()) word.separator = *separator;
    while (!word.separator.empty() && group_follows(word.separator)) {
      at += word.separator.size();
      take_digits();
    }
  }
  if (digit_at(text, at + 1) && text[at] == '.') {
    ++at;
    word.decimals = take_digits();
    word.number /= std::pow(10.0L, word.decimals);
  }
  return word;
}

EquationWord label_at(std::string_view text, std::size_t begin) {
  const auto continues = [&](std::size_t at) {
    if (letter_at(text, at) || digit_at(text, at)) return true;
    const bool joins_digit = digit_at(text, at + 1) && std::string_view("-_.").find(text[at]) != std::string_view::npos;
    return joins_digit ||
           (letter_at(text, at + 1) && std::string_view("-_./+&").find(text[at]) != std::string_view::npos);
  };
  std::size_t end = begin;
  while (continues(end)) ++end;
  return {WordKind::label, {begin, end}};
}

// "4k" may be 4,000 or 4,096. Neither it nor "1.5e3" is read as a number, so its equation is left alone.
bool has_multiplier(std::string_view text, std::size_t at) {
  if (!letter_at(text, at) || letter_at(text, at + 1)) return false;
  return std::string_view("kKMGeE").find(text[at]) != std::string_view::npos;
}

EquationWord word_at(std::string_view text, std::size_t at) {
  if (digit_at(text, at)) {
    const EquationWord number = number_at(text, at);
    return has_multiplier(text, number.span.end)
               ? EquationWord{WordKind::label, {at, label_at(text, number.span.end).span.end}}
               : number;
  }
  if ((text[at] == 'x' || text[at] == 'X') && !letter_at(text, at + 1)) return {WordKind::times, {at, at + 1}};
  if (letter_at(text, at)) return label_at(text, at);
  for (const auto& [symbol, kind] : kSymbols) {
    if (text.substr(at).starts_with(symbol)) return {kind, {at, at + symbol.size()}};
  }
  return {WordKind::other, {at, at + 1}};
}

bool ends_with_kind(const std::vector<EquationWord>& words, WordKind kind, std::size_t from_end = 1) {
  return words.size() >= from_end && words[words.size() - from_end].kind == kind;
}

// How many bytes at `at` are layout: a blank, a line break inside an equation, or Markdown's emphasis on a result.
std::size_t layout_at(std::string_view text, std::size_t at, const std::vector<EquationWord>& before) {
  const std::string_view rest = text.substr(at);
  for (const std::string_view blank : kBlanks) {
    if (rest.starts_with(blank)) return blank.size();
  }
  const bool after_equals = ends_with_kind(before, WordKind::equals);
  if (rest.starts_with('\n') || rest.starts_with("\r\n")) {
    const std::size_t line = rest.find('\n') + 1;
    const std::size_t first = rest.find_first_not_of(" \t", line);
    const bool goes_on = after_equals || (first != std::string_view::npos && rest[first] == '=');
    return goes_on ? line : 0;
  }
  const std::size_t mark = rest.starts_with("**") ? 2 : rest.starts_with('`') ? 1 : 0;
  const bool after_result = ends_with_kind(before, WordKind::number) && ends_with_kind(before, WordKind::equals, 2);
  return after_equals || (after_result && !digit_at(text, at + mark)) ? mark : 0;
}

// The equals sign of "6 x heads=8" only names a factor.
bool names_a_factor(std::string_view text, std::size_t at, const std::vector<EquationWord>& before) {
  return text[at] == '=' && digit_at(text, at + 1) && ends_with_kind(before, WordKind::label) &&
         before.back().span.end == at && ends_with_kind(before, WordKind::times, 2);
}

}  // namespace

std::vector<EquationWord> split_equation_words(std::string_view text) {
  std::vector<EquationWord> words;
  for (std::size_t at = 0; at < text.size();) {
    if (const std::size_t layout = layout_at(text, at, words); layout > 0) {
      at += layout;
    } else if (names_a_factor(text, at, words)) {
      words.pop_back();
      ++at;
    } else {
      words.push_back(word_at(text, at));
      at = words.back().span.end;
    }
  }
  words.push_back({WordKind::other, {text.size(), text.size()}});
  return words;
}

}  // namespace quire::execution
