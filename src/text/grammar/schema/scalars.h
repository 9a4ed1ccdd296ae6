#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema/pattern.h"
#include "text/grammar/schema/regex.h"

// JSON's scalars, read a byte at a time. Each state's take() refuses a byte unless some allowed value continues with
// it, so a reply never reaches a dead end. After a refusal the state is of no further use.
namespace quire::text::schema {

// Identifies a scalar among the items of an array that must differ.
using Identity = __int128;
using Taken = std::span<const Identity>;

// A fixed choice of JSON texts.
struct LiteralRule {
  std::vector<std::string> texts;  // sorted, all different
};

struct LiteralState {
  bool take(const LiteralRule& rule, char byte, Taken taken);
  bool can_end(const LiteralRule& rule) const { return offset == rule.texts[index].size(); }
  Identity identity() const { return index; }
  auto operator<=>(const LiteralState&) const = default;

  std::uint32_t index = 0;  // the first text that starts with what was read
  std::uint32_t offset = 0;
};

// Numbers are counted in units of 10^-15, so that bounds and multiples are exact.
using Fixed = __int128;
inline constexpr int kFractionDigits = 15;
inline constexpr int kWholeDigits = 19;

constexpr Fixed power_of_ten(int exponent) { return exponent <= 0 ? 1 : 10 * power_of_ten(exponent - 1); }

inline constexpr Fixed kOne = power_of_ten(kFractionDigits);
inline constexpr Fixed kLargestNumber = power_of_ten(kWholeDigits + kFractionDigits) - 1;

// The greatest one. With 0, it is the other number.
constexpr Fixed common_divisor(Fixed a, Fixed b) { return b == 0 ? a : common_divisor(b, a % b); }

// A JSON number's text, rounded down or up to a whole unit. Beyond the largest number it saturates just outside.
Fixed to_fixed(std::string_view number, bool round_up);

struct NumberRule {
  // How many allowed numbers lie from `from` to `to`.
  Fixed count(Fixed from, Fixed to, Taken taken) const;
  bool is_free() const {
    return low == -kLargestNumber && high == kLargestNumber && (step == 1 || step == kOne) && gap == 0;
  }

  Fixed low = -kLargestNumber;
  Fixed high = kLargestNumber;
  Fixed step = 1;
  Fixed gap = 0;  // if not 0, a multiple of `step` whose own multiples are left out
};

struct NumberState {
  bool take(const NumberRule& rule, char byte, Taken taken);
  bool can_end(const NumberRule& rule, Taken taken) const;
  Identity identity() const { return negative ? -magnitude : magnitude; }
  auto operator<=>(const NumberState&) const = default;

  enum class Part : std::uint8_t { sign, whole, zero, fraction, exponent_sign, exponent };
  bool distinct = false;  // the value is needed afterwards
  bool negative = false;
  Part part = Part::sign;
  std::uint8_t digits = 0;  // in this part
  Fixed magnitude = 0;

 private:
  bool take_digit(int digit);
  bool reaches(const NumberRule& rule, Fixed from, Fixed width, Taken taken) const;
  bool can_continue(const NumberRule& rule, Taken taken) const;
};

struct StringRule {
  bool admits(std::string_view text) const;
  // How many allowed strings are not taken, counting no further than `enough`.
  std::uint32_t count(Taken taken, std::uint32_t enough) const;

  std::shared_ptr<const Pattern> pattern;  // may be null; includes min_length
  std::uint32_t min_length = 0;
  std::uint32_t max_length = kUnlimited;
};

struct StringState {
  bool take(const StringRule& rule, char byte, Taken taken);
  bool can_end() const { return part == Part::closed; }
  Identity identity() const { return digest; }
  auto operator<=>(const StringState&) const = default;

  enum class Part : std::uint8_t { opening, body, escape, hex, continuation, closed };
  bool distinct = false;  // the digest is needed afterwards
  Part part = Part::opening;
  std::uint8_t missing = 0;  // hex digits or bytes of the current character
  char32_t low = 0;          // the range that it still lies in
  char32_t high = 0;
  std::uint32_t length = 0;  // characters; stops counting where no limit depends on it
  std::uint32_t pattern_state = 0;
  std::uint64_t digest = 0;

 private:
  bool take_in_body(const StringRule& rule, unsigned char byte, Taken taken);
  bool take_escaped(const StringRule& rule, char byte, Taken taken);
  bool narrow(const StringRule& rule, char32_t from, int open_bits, Taken taken);
  bool has_room(const StringRule& rule, char32_t from, char32_t to, Taken taken) const;
  bool add(const StringRule& rule, char32_t character, Taken taken);
};

}  // namespace quire::text::schema
