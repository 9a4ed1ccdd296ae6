#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace quire::text::schema {

inline constexpr char32_t kLastCharacter = 0x10FFFF;
inline constexpr std::uint32_t kUnlimited = UINT32_MAX;

using CharacterRanges = std::vector<std::pair<char32_t, char32_t>>;  // inclusive; they may overlap

struct Regex {
  enum class Kind { characters, sequence, alternatives, repeat, start, end, ahead, not_ahead };
  Kind kind;
  std::vector<Regex> parts;
  CharacterRanges ranges;
  std::uint32_t min = 0;
  std::uint32_t max = 0;
};

// ECMAScript's syntax, without back references, word boundaries, look-behind and scripts, and with a leading (?i).
Regex parse_regex(std::string_view expression);

}  // namespace quire::text::schema
