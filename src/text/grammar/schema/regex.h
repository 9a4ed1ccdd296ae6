#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quire::text::schema {

inline constexpr char32_t kLastCharacter = 0x10FFFF;
inline constexpr std::uint32_t kUnlimited = UINT32_MAX;

using CharacterRanges = std::vector<std::pair<char32_t, char32_t>>;  // inclusive; they may overlap

CharacterRanges all_but(CharacterRanges ranges);

struct Regex {
  // `behind` asserts that the character before is one of `ranges`.
  enum class Kind { characters, sequence, alternatives, repeat, start, end, ahead, not_ahead, behind };

  bool has_assertion() const;

  Kind kind;
  std::vector<Regex> parts;
  CharacterRanges ranges;
  std::uint32_t min = 0;
  std::uint32_t max = 0;
};

// Validators disagree at the edges: on whether \d goes beyond ASCII, say, or $ matches before a last line break.
// A string that has to match must do so for all of them, and one that has to fail must match for none.
enum class MatchedBy { all_validators, some_validator };

struct ParsedRegex {
  Regex regex;
  // Names a feature that no automaton here can follow. Then nothing matches for all validators, and anything for some.
  std::string unsupported;
};

// ECMAScript's syntax, and a leading (?i). A malformed expression is an Error.
ParsedRegex parse_regex(std::string_view expression, MatchedBy matched_by);

}  // namespace quire::text::schema
