#include "text/schema/regex.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "text/utf8.h"

namespace quire::text::schema {
namespace {

constexpr std::size_t kMaxRegexBytes = 2000;
constexpr int kMaxGroupDepth = 32;

CharacterRanges all_but(CharacterRanges ranges, char32_t last = kLastCharacter) {
  std::ranges::sort(ranges);
  CharacterRanges others;
  char32_t from = 0;
  for (const auto& [low, high] : ranges) {
    if (low > from) others.emplace_back(from, low - 1);
    from = std::max<char32_t>(from, high + 1);
  }
  if (from <= last) others.emplace_back(from, last);
  return others;
}

// Of a general category, such as Lu, or of all that start with one letter.
CharacterRanges category_named(std::string_view name) {
  struct Run {
    std::string_view category;
    char32_t low;
    char32_t high;
  };
  static const std::vector<Run> runs = [] {
    std::vector<Run> found;
    for (char32_t code = 0; code <= kLastCharacter; ++code) {
      const std::string_view category = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
      if (found.empty() || found.back().category != category) found.push_back({category, code, code});
      found.back().high = code;
    }
    return found;
  }();
  CharacterRanges ranges;
  for (const auto& [category, low, high] : runs) {
    if (name.empty() || !category.starts_with(name)) continue;
    if (ranges.empty() || ranges.back().second + 1 != low) ranges.emplace_back(low, high);
    ranges.back().second = high;
  }
  return ranges;
}

// Validators disagree on whether \d and \w go beyond ASCII, so neither they nor \D and \W do here.
std::optional<CharacterRanges> class_named(char letter) {
  const CharacterRanges digits{{'0', '9'}};
  const CharacterRanges word{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  const CharacterRanges spaces{{'\t', '\r'},     {' ', ' '},       {0x85, 0x85},     {0xA0, 0xA0},
                               {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F},
                               {0x205F, 0x205F}, {0x3000, 0x3000}};
  if (letter == 'd' || letter == 'D') return letter == 'd' ? digits : all_but(digits, 0x7F);
  if (letter == 'w' || letter == 'W') return letter == 'w' ? word : all_but(word, 0x7F);
  if (letter == 's' || letter == 'S') return letter == 's' ? spaces : all_but(spaces);
  return std::nullopt;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view expression) : whole_(expression), rest_(expression) {}

  Regex run() {
    ignores_case_ = accept("(?i)");
    Regex regex = alternatives(0);
    if (!rest_.empty()) refuse("a ')' closes no group");
    return regex;
  }

 private:
  using Kind = Regex::Kind;

  [[noreturn]] void refuse(std::string_view problem) const {
    reject("the 'pattern' {} is not supported: {}", whole_, problem);
  }

  bool accept(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take() {
    if (rest_.empty()) refuse("it ends too soon");
    const auto [code, size] = first_character(rest_);
    rest_.remove_prefix(size);
    return code;
  }

  std::optional<std::uint32_t> number(int base = 10, std::size_t most_digits = 9) {
    const std::string_view digits = rest_.substr(0, most_digits);
    std::uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - digits.data());
    return value;
  }

  Regex alternatives(int depth) {
    if (depth > kMaxGroupDepth) refuse(fmt::format("its groups nest deeper than {} levels", kMaxGroupDepth));
    Regex choice{Kind::alternatives};
    do {
      Regex sequence{Kind::sequence};
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
      choice.parts.push_back(std::move(sequence));
    } while (accept("|"));
    return choice;
  }

  Regex repeated(Regex atom) {
    Regex repeat{.kind = Kind::repeat, .max = kUnlimited};
    if (accept("+")) {
      repeat.min = 1;
    } else if (accept("?")) {
      repeat.max = 1;
    } else if (accept("{")) {
      const std::optional<std::uint32_t> min = number();
      repeat.min = min.value_or(0);
      repeat.max = accept(",") ? number().value_or(kUnlimited) : repeat.min;
      if (!min || !accept("}") || repeat.max < repeat.min) refuse("a count in braces is malformed");
    } else if (!accept("*")) {
      return atom;
    }
    accept("?");  // being lazy does not change which strings match
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  Regex atom(int depth) {
    if (accept("^") || accept("\\A")) return {Kind::start};
    if (accept("$") || accept("\\Z") || accept("\\z")) return {Kind::end};
    if (accept("(")) return group(depth);
    if (accept("[")) return {Kind::characters, {}, bracket()};
    if (accept(".")) return {Kind::characters, {}, all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    if (std::string_view("*+?").find(rest_.front()) != std::string_view::npos) refuse("there is nothing to repeat");
    return {Kind::characters, {}, in_both_cases(element())};
  }

  Regex group(int depth) {
    Regex result{accept("?=") ? Kind::ahead : accept("?!") ? Kind::not_ahead : Kind::sequence};
    if (result.kind == Kind::sequence) {
      if (accept("?<=") || accept("?<!")) refuse("it looks behind");
      if (accept("?<") || accept("?P<")) {
        while (!accept(">")) take();
      } else if (!accept("?:") && accept("?")) {
        refuse("it sets flags");
      }
    }
    result.parts.push_back(alternatives(depth + 1));
    if (!accept(")")) refuse("a group is not closed");
    return result;
  }

  CharacterRanges bracket() {
    const bool negated = accept("^");
    CharacterRanges ranges;
    while (!accept("]")) {
      if (rest_.starts_with("[:")) refuse("it names a POSIX class");
      // Nor may a negated class hold what some validator counts among its \d or \w.
      if (negated && rest_.starts_with("\\d")) std::ranges::copy(category_named("Nd"), std::back_inserter(ranges));
      for (const char* name : {"\\D", "\\w", "\\W"}) {
        if (negated && rest_.starts_with(name)) ranges.emplace_back(0x80, kLastCharacter);
      }
      CharacterRanges part = element();
      if (part.size() == 1 && part[0].first == part[0].second && !rest_.starts_with("-]") && accept("-")) {
        const CharacterRanges last = element();
        if (last[0].first != last[0].second || last[0].first < part[0].first) refuse("a range is malformed");
        part[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), part.begin(), part.end());
    }
    ranges = in_both_cases(ranges);
    return negated ? all_but(ranges) : ranges;
  }

  CharacterRanges in_both_cases(const CharacterRanges& ranges) const {
    CharacterRanges both = ranges;
    for (char32_t letter = 'A'; ignores_case_ && letter <= 'z'; letter = letter == 'Z' ? 'a' : letter + 1) {
      const auto holds = [&](const auto& range) { return range.first <= letter && letter <= range.second; };
      if (std::ranges::any_of(ranges, holds)) both.emplace_back(letter ^ 0x20, letter ^ 0x20);
    }
    return both;
  }

  CharacterRanges category() {
    const std::size_t end = rest_.find('}');
    CharacterRanges ranges = category_named(rest_.substr(0, end));
    if (ranges.empty() || end == std::string_view::npos) refuse("it names a property that is no general category");
    rest_.remove_prefix(end + 1);
    return ranges;
  }

  // One character, or a class such as \d.
  CharacterRanges element() {
    char32_t code = take();
    if (code != '\\') return {{code, code}};
    code = take();
    const bool is_letter = (code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
    if (!is_letter) return {{code, code}};
    const char letter = static_cast<char>(code);
    if (std::optional<CharacterRanges> ranges = class_named(letter)) return *ranges;
    if ((letter == 'p' || letter == 'P') && accept("{")) return letter == 'p' ? category() : all_but(category());
    if (const std::size_t control = std::string_view("tnvfr").find(letter); control != std::string_view::npos) {
      return {{'\t' + control, '\t' + control}};
    }
    const auto spelled = letter == 'x' || letter == 'u' ? number(16, letter == 'x' ? 2 : 4) : std::nullopt;
    if (!spelled) refuse(fmt::format("it uses \\{}", letter));
    return {{*spelled, *spelled}};
  }

  std::string_view whole_;
  std::string_view rest_;
  bool ignores_case_ = false;
};

}  // namespace

Regex parse_regex(std::string_view expression) {
  if (expression.size() > kMaxRegexBytes) reject("a 'pattern' is longer than the limit of {} bytes", kMaxRegexBytes);
  return RegexParser(expression).run();
}

}  // namespace quire::text::schema
