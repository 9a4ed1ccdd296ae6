#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/schema/allowance.h"

namespace quire::text::schema {

// A deterministic automaton over characters, for the strings in which every one of some regular expressions finds a
// match and that have at least `min_length` characters. It starts in state 0.
class Pattern {
 public:
  static constexpr std::uint32_t kNever = UINT32_MAX;

  Pattern(const std::vector<std::string>& expressions, std::uint32_t min_length, Allowance& allowance);

  std::uint32_t next(std::uint32_t state, char32_t character) const {
    return next_[state * class_starts_.size() + class_of(character)];
  }
  // The fewest characters that lead from `state` to a match: 0 at a match, kNever if none does.
  std::uint32_t distance(std::uint32_t state) const { return distances_[state]; }
  // The least distance that is left after one character from `low` to `high`.
  std::uint32_t distance_after(std::uint32_t state, char32_t low, char32_t high) const;

 private:
  std::size_t class_of(char32_t character) const;
  void measure_distances();

  std::vector<char32_t> class_starts_;  // ascending from 0; no expression tells the characters of a class apart
  std::vector<std::uint32_t> next_;     // [state][class]
  std::vector<std::uint32_t> distances_;
};

// The expression for a string "format", or an empty one if any string will do. An unknown format is an Error.
std::string format_expression(std::string_view format);

}  // namespace quire::text::schema
