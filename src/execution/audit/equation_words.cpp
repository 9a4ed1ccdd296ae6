#include "execution/audit/equation_words.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace quire::execution {
namespace {

using WordKind = EquationWord::Kind;

constexpr std::array<std::string_view, 7> kThousandsSeparators{",", "_", "'", " ", "\u00a0", "\u2009", "\u202f"};
constexpr std::array<std::string_view, 6> kBlanks{" ", "\t", "\r", "\u00a0", "\u2009", "\u202f"};
constexpr std::array<std::pair<std::string_view, WordKind>, 18> kSymbols{{{"**", WordKind::unknown_operator},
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
                                                                          {"[", WordKind::open},
                                                                          {"]", WordKind::close},
                                                                          {"≈", WordKind::equals},
                                                                          {"==", WordKind::equals},
                                                                          {"=", WordKind::equals}}};

bool digit_at(std::string_view text, std::size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; }

bool letter_at(std::string_view text, std::size_t at) {
  return at < text.size() && (text[at] | 0x20) >= 'a' && (text[at] | 0x20) <= 'z';
}

// A letter beyond ASCII. The lead bytes that are left out begin signs and punctuation.
bool wide_letter_at(std::string_view text, std::size_t at) {
  constexpr std::array<std::string_view, 5> kSigns{"×", "÷", "\xe2", "\xe3\x80", "\xef\xbc"};
  return at < text.size() && static_cast<unsigned char>(text[at]) >= 0xc3 &&
         std::ranges::none_of(kSigns, [&](std::string_view sign) { return text.substr(at).starts_with(sign); });
}

// A word of its own, since Japanese puts no space before a number or after a unit.
EquationWord wide_label_at(std::string_view text, std::size_t begin) {
  std::size_t end = begin;
  while (wide_letter_at(text, end) || (end < text.size() && (text[end] & 0xc0) == 0x80)) ++end;
  return {WordKind::label, {begin, end}};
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
  if (wide_letter_at(text, at)) return wide_label_at(text, at);
  for (const auto& [symbol, kind] : kSymbols) {
    if (text.substr(at).starts_with(symbol)) return {kind, {at, at + symbol.size()}};
  }
  return {WordKind::other, {at, at + 1}};
}

bool ends_with_kind(const std::vector<EquationWord>& words, WordKind kind, std::size_t from_end = 1) {
  return words.size() >= from_end && words[words.size() - from_end].kind == kind;
}

// Tells a formula that is still open (`times`) from one that has its result (`equals`) and from prose (`other`).
WordKind last_turn(std::span<const EquationWord> words) {
  for (auto word = words.rbegin(); word != words.rend(); ++word) {
    if (word->kind == WordKind::times || word->kind == WordKind::plus) return WordKind::times;
    if (word->kind == WordKind::equals || word->kind == WordKind::other) return word->kind;
  }
  return WordKind::other;
}

bool goes_on_with(std::string_view line, const std::vector<EquationWord>& before) {
  const std::size_t first = line.find_first_not_of(" \t");
  if (first == std::string_view::npos) return false;
  const WordKind next = word_at(line, first).kind;
  return next == WordKind::equals || ends_with_kind(before, WordKind::equals) ||
         ends_with_kind(before, WordKind::times) || ends_with_kind(before, WordKind::plus) ||
         ((next == WordKind::times || next == WordKind::plus) && last_turn(before) == WordKind::times);
}

// A star that opens a line is a list's bullet, unless the line before may end in its first factor.
bool is_bullet(std::string_view text, std::size_t at, const std::vector<EquationWord>& before) {
  if (!text.substr(at).starts_with("* ")) return false;
  if (before.empty()) return true;
  if (before.back().span.in(text) != "\n") return false;
  const WordKind turn = last_turn(std::span(before).first(before.size() - 1));
  return turn == WordKind::equals || before.size() == 1 || ends_with_kind(before, WordKind::other, 2);
}

// How many bytes at `at` are layout: a blank, a line break inside an equation, a hyphen before a label, or Markdown.
std::size_t layout_at(std::string_view text, std::size_t at, const std::vector<EquationWord>& before) {
  const std::string_view rest = text.substr(at);
  for (const std::string_view blank : kBlanks) {
    if (rest.starts_with(blank)) return blank.size();
  }
  if (rest.starts_with('\n')) return goes_on_with(rest.substr(1), before) ? 1 : 0;
  const bool after_equals = ends_with_kind(before, WordKind::equals);
  const bool hyphen = rest.starts_with('-') && letter_at(rest, 1) && at > 0 && digit_at(text, at - 1);
  if (hyphen || rest.starts_with('`') || (after_equals && rest.starts_with('~')) || is_bullet(text, at, before))
    return 1;
  const bool after_result = ends_with_kind(before, WordKind::number) && ends_with_kind(before, WordKind::equals, 2);
  return rest.starts_with("**") && (after_equals || (after_result && !digit_at(rest, 2))) ? 2 : 0;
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
