#include "text/grammar/schema/regex.h"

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

struct UnsupportedFeature {
  std::string description;
};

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

// \d, \w or \s. A `wide` class also holds what only some validators count in it.
std::optional<CharacterRanges> class_named(char letter, bool wide) {
  if (letter == 'D' || letter == 'W' || letter == 'S') {
    return all_but(class_named(static_cast<char>(letter | 0x20), !wide).value_or(CharacterRanges()));
  }
  if (letter == 'd') return wide ? category_named("Nd") : CharacterRanges{{'0', '9'}};
  if (letter == 'w') {
    CharacterRanges word{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (wide) word.emplace_back(0x80, kLastCharacter);
    return word;
  }
  if (letter != 's') return std::nullopt;
  CharacterRanges spaces{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
                         {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
  if (wide) spaces.insert(spaces.end(), {{0x1C, 0x1F}, {0x85, 0x85}, {0x180E, 0x180E}, {0xFEFF, 0xFEFF}});
  return spaces;
}

bool always_consumes(const Regex& regex) {
  using Kind = Regex::Kind;
  if (regex.kind == Kind::sequence) return std::ranges::any_of(regex.parts, always_consumes);
  if (regex.kind == Kind::alternatives) return std::ranges::all_of(regex.parts, always_consumes);
  if (regex.kind == Kind::repeat) return regex.min > 0 && always_consumes(regex.parts[0]);
  return regex.kind == Kind::characters;
}

class RegexParser {
 public:
  RegexParser(std::string_view expression, bool wide) : whole_(expression), rest_(expression), wide_(wide) {}

  Regex run() {
    ignores_case_ = accept("(?i)");
    Regex regex = alternatives(0);
    if (!rest_.empty()) refuse("a ')' closes no group");
    return regex;
  }

 private:
  using Kind = Regex::Kind;

  [[noreturn]] void refuse(std::string_view problem) const {
    reject("the 'pattern' {} cannot be read: {}", whole_, problem);
  }

  [[noreturn]] static void give_up(std::string description) { throw UnsupportedFeature{std::move(description)}; }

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

  // A brace that opens no count stands for itself.
  bool accept_count(Regex& repeat) {
    const std::string_view before = rest_;
    if (!accept("{")) return false;
    const std::optional<std::uint32_t> min = number();
    repeat.min = min.value_or(0);
    const bool is_range = accept(",");
    repeat.max = is_range ? number().value_or(kUnlimited) : repeat.min;
    if (!rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9') refuse("a count in braces is too large");
    if ((!min && !is_range) || !accept("}")) {
      rest_ = before;
      return false;
    }
    if (!min) give_up("has a count with no lower bound");
    if (repeat.max < repeat.min) refuse("a count in braces is malformed");
    return true;
  }

  Regex repeated(Regex atom) {
    Regex repeat{.kind = Kind::repeat, .max = kUnlimited};
    if (accept("+")) {
      repeat.min = 1;
    } else if (accept("?")) {
      repeat.max = 1;
    } else if (!accept("*") && !accept_count(repeat)) {
      return atom;
    }
    if (accept("+")) give_up("has a possessive count");
    accept("?");  // being lazy does not change which strings match
    if (repeat.max > 1 && atom.has_assertion() && !always_consumes(atom)) give_up("repeats an assertion");
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  Regex atom(int depth) {
    if (accept("^") || accept("\\A")) return {Kind::start};
    if (accept("\\Z") || accept("\\z")) return {Kind::end};
    if (accept("$")) return wide_ ? end_of_last_line() : Regex{Kind::end};
    if (accept("\\b")) return word_boundary(true);
    if (accept("\\B")) return word_boundary(false);
    if (accept("(")) return group(depth);
    if (accept("[")) return {Kind::characters, {}, bracket()};
    if (accept(".")) {
      CharacterRanges line_breaks{{'\n', '\n'}};
      if (!wide_) line_breaks.insert(line_breaks.end(), {{'\r', '\r'}, {0x2028, 0x2029}});
      return {Kind::characters, {}, all_but(line_breaks)};
    }
    if (std::string_view("*+?").find(rest_.front()) != std::string_view::npos) refuse("there is nothing to repeat");
    return {Kind::characters, {}, in_both_cases(element())};
  }

  static Regex end_of_last_line() {
    const Regex line_break{Kind::characters, {}, {{'\n', '\n'}}};
    const Regex last_line_break{Kind::sequence, {line_break, {Kind::end}}};
    return {Kind::alternatives, {{Kind::end}, {Kind::ahead, {last_line_break}}}};
  }

  static Regex not_behind(const CharacterRanges& ranges) {
    return {Kind::alternatives, {{Kind::start}, {Kind::behind, {}, all_but(ranges)}}};
  }

  Regex word_boundary(bool is_boundary) const {
    const CharacterRanges word = class_named('w', wide_).value_or(CharacterRanges());
    const CharacterRanges negated_word = class_named('w', !wide_).value_or(CharacterRanges());
    const Regex word_ahead{Kind::ahead, {{Kind::characters, {}, word}}};
    const Regex no_word_ahead{Kind::not_ahead, {{Kind::characters, {}, negated_word}}};
    const Regex after_word{Kind::sequence, {{Kind::behind, {}, word}, is_boundary ? no_word_ahead : word_ahead}};
    const Regex after_other{Kind::sequence, {not_behind(negated_word), is_boundary ? word_ahead : no_word_ahead}};
    return {Kind::alternatives, {after_word, after_other}};
  }

  // Up to the closing parenthesis.
  Regex group_body(int depth, bool negated) {
    wide_ = wide_ != negated;
    Regex body = alternatives(depth + 1);
    wide_ = wide_ != negated;
    if (!accept(")")) refuse("a group is not closed");
    return body;
  }

  Regex look_behind(int depth, bool negated) {
    CharacterRanges ranges;
    for (const Regex& option : group_body(depth, negated).parts) {
      if (option.parts.size() != 1 || option.parts[0].kind != Kind::characters) {
        give_up("looks behind by other than one character");
      }
      std::ranges::copy(option.parts[0].ranges, std::back_inserter(ranges));
    }
    return negated ? not_behind(ranges) : Regex{Kind::behind, {}, ranges};
  }

  Regex group(int depth) {
    if (accept("?<=")) return look_behind(depth, /*negated=*/false);
    if (accept("?<!")) return look_behind(depth, /*negated=*/true);
    Regex result{accept("?=") ? Kind::ahead : accept("?!") ? Kind::not_ahead : Kind::sequence};
    if (result.kind == Kind::sequence) {
      if (accept("?<") || accept("?P<")) {
        while (!accept(">")) take();
      } else if (!accept("?:") && accept("?")) {
        give_up("sets flags");
      }
    }
    result.parts.push_back(group_body(depth, result.kind == Kind::not_ahead));
    return result;
  }

  CharacterRanges bracket() {
    const bool negated = accept("^");
    wide_ = wide_ != negated;
    CharacterRanges ranges;
    const auto is_single = [](const CharacterRanges& part) {
      return part.size() == 1 && part[0].first == part[0].second;
    };
    while (!accept("]")) {
      if (rest_.starts_with("[:")) give_up("names a POSIX class");
      CharacterRanges part = element();
      if (is_single(part) && !rest_.starts_with("-]") && accept("-")) {
        const CharacterRanges last = element();
        if (!is_single(last) || last[0].first < part[0].first) refuse("a range is malformed");
        part[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), part.begin(), part.end());
    }
    ranges = in_both_cases(ranges);
    wide_ = wide_ != negated;
    return negated ? all_but(ranges) : ranges;
  }

  CharacterRanges in_both_cases(const CharacterRanges& ranges) const {
    if (!ignores_case_) return ranges;
    CharacterRanges both = ranges;
    const auto holds = [&](char32_t low, char32_t high) {
      return std::ranges::any_of(ranges, [&](const auto& range) { return range.first <= high && low <= range.second; });
    };
    for (char32_t letter = 'A'; letter <= 'z'; letter = letter == 'Z' ? 'a' : letter + 1) {
      if (holds(letter, letter)) both.emplace_back(letter ^ 0x20, letter ^ 0x20);
    }
    if (!wide_) return both;
    // Unicode folds these into i, s and k.
    both.insert(both.end(), {{0x130, 0x131}, {0x17F, 0x17F}, {0x212A, 0x212A}});
    if (holds(0x80, kLastCharacter)) both.emplace_back(0x80, kLastCharacter);
    return both;
  }

  CharacterRanges category() {
    const std::size_t end = rest_.find('}');
    CharacterRanges ranges = category_named(rest_.substr(0, end));
    if (ranges.empty() || end == std::string_view::npos) give_up("names a property that is no general category");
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
    if (std::optional<CharacterRanges> ranges = class_named(letter, wide_)) return *ranges;
    if ((letter == 'p' || letter == 'P') && accept("{")) return letter == 'p' ? category() : all_but(category());
    if (const std::size_t control = std::string_view("btnvfr").find(letter); control != std::string_view::npos) {
      return {{'\b' + control, '\b' + control}};
    }
    const char32_t spelled = spelled_character(letter);
    return {{spelled, spelled}};
  }

  char32_t spelled_character(char letter) {
    std::optional<std::uint32_t> code;
    if (letter == '0') code = number(8, 2).value_or(0);
    if (letter == 'x' || letter == 'u') code = number(16, letter == 'x' ? 2 : 4);
    if (!code) give_up(fmt::format("uses \\{}", letter));
    return *code;
  }

  std::string_view whole_;
  std::string_view rest_;
  bool wide_;  // what some validator matches is wanted here; each negation reverses that
  bool ignores_case_ = false;
};

}  // namespace

CharacterRanges all_but(CharacterRanges ranges) {
  std::ranges::sort(ranges);
  CharacterRanges others;
  char32_t from = 0;
  for (const auto& [low, high] : ranges) {
    if (low > from) others.emplace_back(from, low - 1);
    from = std::max<char32_t>(from, high + 1);
  }
  if (from <= kLastCharacter) others.emplace_back(from, kLastCharacter);
  return others;
}

bool Regex::has_assertion() const { return kind > Kind::repeat || std::ranges::any_of(parts, &Regex::has_assertion); }

ParsedRegex parse_regex(std::string_view expression, MatchedBy matched_by) {
  if (expression.size() > kMaxRegexBytes) reject("a 'pattern' is longer than the limit of {} bytes", kMaxRegexBytes);
  const bool wide = matched_by == MatchedBy::some_validator;
  try {
    return {RegexParser(expression, wide).run()};
  } catch (const UnsupportedFeature& feature) {
    return {{wide ? Regex::Kind::sequence : Regex::Kind::alternatives},
            fmt::format("the 'pattern' {}, which {}", expression, feature.description)};
  }
}

}  // namespace quire::text::schema
