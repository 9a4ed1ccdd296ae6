#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema/allowance.h"

namespace quire::text::schema {

// What a string has to meet, all at once.
struct PatternTerms {
  std::vector<std::string> matched;    // regular expressions that find a match in it
  std::vector<std::string> unmatched;  // those that find none
  std::vector<std::string> unequal;    // texts that it is not
  std::uint32_t min_length = 0;
  auto operator<=>(const PatternTerms&) const = default;
};

// A deterministic automaton over characters, for the strings that meet some terms. It starts in state 0.
class Pattern {
 public:
  static constexpr std::uint32_t kNever = UINT32_MAX;

  Pattern(const PatternTerms& terms, Allowance& allowance);

  bool admits(std::string_view text) const;
  // If not empty, the feature of a regular expression for whose sake it admits nothing.
  const std::string& unsupported() const { return unsupported_; }

  std::uint32_t next(std::uint32_t state, char32_t character) const {
    return next_[state * class_starts_.size() + class_of(character)];
  }
  // The fewest characters that lead from `state` to a match: 0 at a match, kNever if none does.
  std::uint32_t distance(std::uint32_t state) const { return distances_[state]; }
  // The least distance that is left after one character from `low` to `high`.
  std::uint32_t distance_after(std::uint32_t state, char32_t low, char32_t high) const;
  std::uint32_t longest_distance() const;
  // The characters from `character` to this one all lead to the same states.
  char32_t last_of_class(char32_t character) const;

 private:
  std::size_t class_of(char32_t character) const;
  void measure_distances();

  std::vector<char32_t> class_starts_;  // ascending from 0; no expression tells the characters of a class apart
  std::vector<std::uint32_t> next_;     // [state][class]
  std::vector<std::uint32_t> distances_;
  std::string unsupported_;
};

// The expression for a string "format", or an empty one if the format is only an annotation. Without `any_scheme`, a
// URI is an HTTP URL.
std::string format_expression(std::string_view format, bool any_scheme);

}  // namespace quire::text::schema
