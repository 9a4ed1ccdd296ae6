#include "text/tokenizer/split_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <vector>

#include "base/error.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// PCRE2's own \w lacks the marks.
constexpr std::string_view kWordClass = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";

bool names_a_script(std::string_view name) {
  const std::string probe = fmt::format("\\p{{sc:{}}}", name);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(probe.data()), probe.size(), PCRE2_UTF, &error, &offset, nullptr);
  const bool compiles = code != nullptr;
  pcre2_code_free(code);
  return compiles;
}

class PatternTranslator {
 public:
  PatternTranslator(std::string_view pattern, PatternSyntax syntax)
      : pattern_(pattern), rest_(pattern), oniguruma_(syntax == PatternSyntax::oniguruma) {}

  std::string translate() {
    std::vector<std::size_t> open_groups;
    std::size_t atom = 0;  // where the part that a quantifier would repeat starts
    while (!rest_.empty()) {
      if (const std::size_t size = interval_size(); size > 0) {
        result_ += take(size);
        // Oniguruma repeats x{1,3} at a +, which the others take to mean possessive.
        if (oniguruma_ && rest_.starts_with('+')) result_.insert(atom, "(?:").push_back(')');
        continue;
      }
      atom = result_.size();
      if (rest_.starts_with('(')) {
        // In Oniguruma this flag lets a dot match a line break.
        if (oniguruma_ && rest_.starts_with("(?m")) refuse("(?m");
        open_groups.push_back(atom);
      } else if (rest_.starts_with(')') && !open_groups.empty()) {
        atom = open_groups.back();
        open_groups.pop_back();
      }
      if (rest_.starts_with('[')) {
        add_class();
      } else {
        add_unit(/*in_class=*/false);
      }
    }
    return result_;
  }

 private:
  [[noreturn]] void refuse(std::string_view construct) const {
    reject("the pattern {} is not supported, because of its {}", pattern_, construct);
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // Of a leading {n}, {n,} or {n,m}, or else 0.
  std::size_t interval_size() const {
    if (!rest_.starts_with('{')) return 0;
    const std::size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (end == 1 || end == std::string_view::npos || rest_[end] != '}') return 0;
    if (rest_[1] == ',') refuse("{,");
    return end + 1;
  }

  // A class inside a class adds its members. PCRE2 has no nesting, and no set operators.
  void add_class() {
    result_ += take(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) result_ += take(1);
    for (int depth = 1; !rest_.empty();) {
      for (const std::string_view construct : {"&&", "[^", "[:"}) {
        if (rest_.starts_with(construct) && (construct != "[:" || !oniguruma_)) refuse(construct);
      }
      for (const std::string_view construct : {"--", "~~"}) {
        if (rest_.starts_with(construct) && !oniguruma_) refuse(construct);
      }
      if (rest_.starts_with("[:") && rest_.find(":]") != std::string_view::npos) {
        result_ += take(rest_.find(":]") + 2);
      } else if (rest_.starts_with('[') || rest_.starts_with(']')) {
        depth += take(1) == "[" ? 1 : -1;
        if (depth == 0) return result_.push_back(']');
      } else {
        add_unit(/*in_class=*/true);
      }
    }
  }

  // One character, or one escape.
  void add_unit(bool in_class) {
    if (rest_.starts_with('\\') && rest_.size() > 1) return add_escape(in_class);
    result_ += take(first_character(rest_).size);
  }

  void add_escape(bool in_class) {
    const std::string_view escape = take(1 + first_character(rest_.substr(1)).size);
    const char letter = escape[1];
    const std::size_t close = rest_.starts_with('{') ? rest_.find('}') : std::string_view::npos;
    if (letter == 's' || letter == 'S') {
      // PCRE2's own \s also takes U+180E.
      result_ += letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
    } else if (letter == 'w' || (letter == 'W' && !in_class)) {
      const std::string_view extra = !oniguruma_ ? R"(\x{200C}\x{200D})" : in_class ? "" : "²³¹¼½¾";
      const std::string members = fmt::format("{}{}", kWordClass, extra);
      result_ += in_class ? members : fmt::format("[{}{}]", letter == 'W' ? "^" : "", members);
    } else if (std::string_view("WbBhHvV").find(letter) != std::string_view::npos) {
      refuse(escape);
    } else if ((letter == 'p' || letter == 'P' || letter == 'x') && close != std::string_view::npos) {
      const std::string_view name = take(close + 1).substr(1, close - 1);
      // To PCRE2 a bare script also means the characters that it shares with others, such as CJK punctuation.
      result_ += fmt::format("{}{{{}{}}}", escape, letter != 'x' && names_a_script(name) ? "sc:" : "", name);
    } else {
      result_ += escape;
    }
  }

  std::string_view pattern_;
  std::string_view rest_;
  bool oniguruma_;
  std::string result_;
};

}  // namespace

std::string pattern_for_pcre(std::string_view pattern, PatternSyntax syntax) {
  return PatternTranslator(pattern, syntax).translate();
}

}  // namespace quire::text
