#include "execution/audit/equations.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>

#include "base/ascii.h"
#include "execution/audit/equation_words.h"

namespace quire::execution {
namespace {

constexpr int kMaxBracketDepth = 8;
constexpr int kMaxLabelWords = 4;
constexpr int kMaxRemarkWords = 12;
constexpr long double kApproximation = 0.1L;

class EquationFinder {
 public:
  explicit EquationFinder(std::string_view text) : text_(text), words_(split_equation_words(text)) {}

  std::vector<Equation> find_all() const {
    std::vector<Equation> equations;
    for (std::size_t at = 0; at < words_.size();) {
      const std::optional<Term> left = sum_at(at, 0);
      if (!left) {
        ++at;
        continue;
      }
      Equation equation{{words_[at].span.begin, words_[left->end - 1].span.end}, left->value, left->digits};
      std::size_t next = left->end;
      const bool whole = !continues_a_formula(at);
      // A bare "1 request = 47 blocks" is no arithmetic, but "12,288 B = 12 KiB" is.
      const bool converts = unit_at(at + 1) && unit_at(next + 2);
      if (whole && (left->operands.size() > 1 || converts)) next = take_claims(next, equation.claims);
      if (!equation.claims.empty()) equations.push_back(completed(std::move(equation), *left));
      at = next;
    }
    add_unread_figures(equations);
    return equations;
  }

 private:
  using Kind = EquationWord::Kind;

  struct Term {
    long double value;
    long double digits;
    std::vector<std::size_t> operands;  // the words that are its numbers
    std::size_t end;                    // the first word after it
  };

  bool is(std::size_t at, Kind kind) const { return at < words_.size() && words_[at].kind == kind; }

  std::string label_at(std::size_t at) const {
    return is(at, Kind::label) ? lower_case(words_[at].span.in(text_)) : "";
  }

  std::optional<long double> unit_at(std::size_t at) const {
    constexpr std::array<std::pair<std::string_view, long double>, 11> kSizes{{{"b", 1},
                                                                               {"byte", 1},
                                                                               {"bytes", 1},
                                                                               {"kb", 1e3},
                                                                               {"mb", 1e6},
                                                                               {"gb", 1e9},
                                                                               {"tb", 1e12},
                                                                               {"kib", 0x1p10},
                                                                               {"mib", 0x1p20},
                                                                               {"gib", 0x1p30},
                                                                               {"tib", 0x1p40}}};
    const std::string label = label_at(at);
    for (const auto& [name, bytes] : kSizes) {
      if (label.substr(0, label.find('/')) == name) return bytes;
    }
    return std::nullopt;
  }

  bool per_token_at(std::size_t at) const {
    if (!unit_at(at)) return false;
    const bool spaced = is(at + 1, Kind::over) || label_at(at + 1) == "per";
    const std::string rate = spaced ? "/" + label_at(at + 2) : label_at(at);
    return rate.ends_with("/token") || rate.ends_with("/tok");
  }

  // Units that hide a factor, as in "3000 frames x 10 ms = 30 s".
  bool rescales_at(std::size_t at) const {
    constexpr std::array<std::string_view, 15> kUnits{"ns",   "us",    "ms",       "min",     "minutes",
                                                      "hour", "hours", "khz",      "mhz",     "ghz",
                                                      "bit",  "bits",  "thousand", "million", "billion"};
    return std::ranges::count(kUnits, label_at(at)) > 0;
  }

  // In "L x 64 x 2 = 768" the numbers are only the tail of the formula. A dash is no operator.
  bool continues_a_formula(std::size_t at) const {
    for (int count = 0; count < kMaxLabelWords && is(at - 1, Kind::label); ++count) --at;
    if (is(at - 1, Kind::times)) return true;
    if (!is(at - 2, Kind::label) && !is(at - 2, Kind::number) && !is(at - 2, Kind::close)) return false;
    const bool power = is(at - 1, Kind::unknown_operator) && words_[at - 2].span.end == words_[at - 1].span.begin;
    return is(at - 1, Kind::over) || is(at - 1, Kind::plus) || power;
  }

  // Passes "heads", "B per token", "(K and V)" or "(2 bytes each)".
  std::size_t after_label(std::size_t at) const {
    for (int count = 0; count < kMaxLabelWords && is(at, Kind::label); ++count) ++at;
    if (!is(at, Kind::open)) return at;
    bool has_label = false;
    for (std::size_t end = at; end < at + kMaxRemarkWords && !is(end, Kind::equals); ++end) {
      if (is(end, Kind::close)) return has_label ? end + 1 : at;
      has_label = has_label || is(end, Kind::label);
    }
    return at;
  }

  static void extend(Term& left, const Term& right) {
    left.operands.insert(left.operands.end(), right.operands.begin(), right.operands.end());
    left.end = right.end;
  }

  std::optional<Term> factor_at(std::size_t at, int depth) const {
    if (is(at, Kind::number)) {
      const long double number = words_[at].number;
      return Term{number * unit_at(at + 1).value_or(1), number, {at}, after_label(at + 1)};
    }
    if (!is(at, Kind::open) || depth == kMaxBracketDepth) return std::nullopt;
    std::optional<Term> inner = sum_at(at + 1, depth + 1);
    if (!inner || !is(inner->end, Kind::close)) return std::nullopt;
    inner->end = after_label(inner->end + 1);
    return inner;
  }

  std::optional<Term> product_at(std::size_t at, int depth) const {
    std::optional<Term> left = factor_at(at, depth);
    while (left && (is(left->end, Kind::times) || is(left->end, Kind::over))) {
      const bool times = is(left->end, Kind::times);
      // "x head size 64" names a factor, but "3x faster than 64" does not.
      const std::size_t most_labels = !times ? 0 : left->operands.size() > 1 ? 2 : 1;
      std::size_t next = left->end + 1;
      while (next <= left->end + most_labels && is(next, Kind::label)) ++next;
      const std::optional<Term> right = factor_at(next, depth);
      if (!right || (!times && right->value == 0)) break;
      left->value = times ? left->value * right->value : left->value / right->value;
      left->digits = times ? left->digits * right->digits : left->digits / right->digits;
      extend(*left, *right);
    }
    return left;
  }

  std::optional<Term> sum_at(std::size_t at, int depth) const {
    std::optional<Term> left = product_at(at, depth);
    // After a word, as in "6 layers - 6 x 8", a dash is punctuation.
    while (left && (is(left->end, Kind::plus) || (is(left->end, Kind::minus) && !ends_in_prose(left->end)))) {
      const std::optional<Term> right = product_at(left->end + 1, depth);
      if (!right) break;
      const int sign = is(left->end, Kind::plus) ? 1 : -1;
      left->value += sign * right->value;
      left->digits += sign * right->digits;
      extend(*left, *right);
    }
    return left;
  }

  bool ends_in_prose(std::size_t end) const { return is(end - 1, Kind::label) && !unit_at(end - 1); }

  Claim claim_after(std::size_t equals) const {
    const EquationWord& word = words_[equals + 1];
    const std::size_t unit = is(equals + 2, Kind::open) && per_token_at(equals + 3) ? equals + 3 : equals + 2;
    const std::string_view sign = TextSpan{words_[equals].span.begin, word.span.begin}.in(text_);
    return {word.span,
            word.number,
            word.decimals,
            std::string(word.separator),
            unit_at(unit).value_or(1),
            per_token_at(unit),
            sign.starts_with("≈") || sign.find('~') != std::string_view::npos};
  }

  // Returns where the search goes on: at the last number, which may begin the next expression.
  std::size_t take_claims(std::size_t at, std::vector<Claim>& claims) const {
    std::size_t resume = at;
    while (is(at, Kind::equals) && is(at + 1, Kind::number)) {
      // "2 x 3 x 4 = 6 x 4" does not say that the product is 6.
      const bool operand = is(at + 2, Kind::times) || is(at + 2, Kind::over) || is(at + 2, Kind::plus) ||
                           is(at + 2, Kind::minus) || is(at + 2, Kind::unknown_operator);
      if (operand && (is(at + 3, Kind::number) || is(at + 3, Kind::open))) break;
      claims.push_back(claim_after(at));
      resume = at + 1;
      at = after_label(at + 2);
      if (!unit_at(at + 2)) break;
    }
    return resume;
  }

  Equation completed(Equation equation, const Term& left) const {
    bool rescaled = rescales_at(left.end + 2);
    for (const std::size_t at : left.operands) {
      equation.operands.push_back({words_[at].span, words_[at].number});
      rescaled = rescaled || rescales_at(at + 1);
    }
    if (const Claim& claim = equation.claims.front(); rescaled && !equation.bears_out(claim)) {
      equation.doubt = "its units may hide a factor";
      equation.digits = claim.number * claim.unit;
      equation.value = equation.digits;
    }
    return equation;
  }

  void add_unread_figures(std::vector<Equation>& equations) const {
    std::set<std::size_t> claimed;
    for (const Equation& equation : equations) {
      for (const Claim& claim : equation.claims) claimed.insert(claim.span.begin);
    }
    for (std::size_t at = 0; at < words_.size(); ++at) {
      if (!is(at, Kind::equals) || !is(at + 1, Kind::number) || claimed.contains(words_[at + 1].span.begin)) continue;
      if (const Claim claim = claim_after(at); claim.per_token) {
        const long double value = claim.number * claim.unit;
        equations.push_back({words_[at].span, value, value, {}, {claim}, "no whole formula stands before it"});
      }
    }
  }

  std::string_view text_;
  std::vector<EquationWord> words_;
};

}  // namespace

bool Claim::states(long double bytes) const {
  const long double scale = std::pow(10.0L, decimals);
  const long double exact = bytes / unit * scale;
  const long double written = std::round(number * scale);
  return written == std::round(exact) || written == std::floor(exact) ||
         (approximate && std::abs(written - exact) <= kApproximation * exact);
}

std::string Claim::restated(long double bytes) const {
  // A number below 1000 shows no style of its own.
  return group_digits(bytes / unit, decimals, number < 1000 ? "," : separator);
}

bool Equation::bears_out(const Claim& claim) const {
  const bool one_side_has_a_unit = (value == digits) != (claim.unit == 1);
  return claim.states(value) || (one_side_has_a_unit && !claim.per_token && claim.states(digits * claim.unit));
}

std::vector<Equation> find_equations(std::string_view text) { return EquationFinder(text).find_all(); }

std::string group_digits(long double number, int decimals, std::string_view separator) {
  std::string text = fmt::format("{:.{}f}", number, decimals);
  const std::size_t first_digit = text.starts_with('-') ? 1 : 0;
  for (std::size_t end = std::min(text.find('.'), text.size()); end > first_digit + 3; end -= 3) {
    text.insert(end - 3, separator);
  }
  return text;
}

}  // namespace quire::execution
