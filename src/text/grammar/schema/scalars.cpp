#include "text/grammar/schema/scalars.h"

#include <algorithm>
#include <charconv>

#include "text/utf8.h"

namespace quire::text::schema {
namespace {

constexpr int kExponentDigits = 2;

bool is_taken(Taken taken, Identity identity) { return std::find(taken.begin(), taken.end(), identity) != taken.end(); }

Fixed floor_divide(Fixed value, Fixed divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }

std::uint64_t digest_with(std::uint64_t digest, char32_t character) {
  constexpr std::uint64_t kHashPrime = 0x100000001B3;
  return (digest ^ (character + 1)) * kHashPrime;
}

// Counts the strings of a pattern that are not taken, by spelling them out, the nearest first. Every branch that it
// enters ends in a string, so it visits no more of them than are taken or asked for.
struct UntakenStrings {
  struct Prefix {
    std::uint32_t state = 0;
    std::uint32_t length = 0;
    std::uint64_t digest = 0;
  };

  std::uint32_t starting_with(const Prefix& prefix, std::uint32_t enough) const {
    const std::uint32_t itself = rule.pattern->distance(prefix.state) == 0 && !is_taken(taken, prefix.digest) ? 1 : 0;
    return itself + continuing(prefix, 0, kLastCharacter, enough - itself);
  }

  std::uint32_t continuing(const Prefix& prefix, char32_t from, char32_t to, std::uint32_t enough) const {
    const Pattern& pattern = *rule.pattern;
    std::uint32_t found = 0;
    for (const bool nearer : {true, false}) {
      for (char32_t character = from; character <= to && found < enough; ++character) {
        const std::uint32_t state = pattern.next(prefix.state, character);
        const std::uint32_t distance = pattern.distance(state);
        if (distance < rule.max_length - prefix.length && distance != Pattern::kNever &&
            (distance < pattern.distance(prefix.state)) == nearer) {
          found += starting_with({state, prefix.length + 1, digest_with(prefix.digest, character)}, enough - found);
        } else {
          character = pattern.last_of_class(character);
        }
      }
    }
    return found;
  }

  const StringRule& rule;
  Taken taken;
};

}  // namespace

bool LiteralState::take(const LiteralRule& rule, char byte, Taken taken) {
  const std::string prefix = rule.texts[index].substr(0, offset) + byte;
  for (auto text = std::lower_bound(rule.texts.begin() + index, rule.texts.end(), prefix);
       text != rule.texts.end() && text->starts_with(prefix); ++text) {
    index = static_cast<std::uint32_t>(text - rule.texts.begin());
    if (is_taken(taken, index)) continue;
    ++offset;
    return true;
  }
  return false;
}

Fixed to_fixed(std::string_view number, bool round_up) {
  if (number.starts_with('-')) return -to_fixed(number.substr(1), !round_up);
  int exponent = 0;
  if (const std::size_t mark = number.find_first_of("eE"); mark != std::string_view::npos) {
    std::from_chars(&number[mark + (number[mark + 1] == '+' ? 2 : 1)], number.data() + number.size(), exponent);
    number = number.substr(0, mark);
  }
  // The place of each digit in turn, as a power of ten of the unit.
  int place = static_cast<int>(std::min(number.find('.'), number.size())) + exponent + kFractionDigits;
  Fixed value = 0;
  bool inexact = false;
  for (const char digit : number) {
    if (digit == '.') continue;
    --place;
    if (place < 0 || digit == '0') {
      inexact = inexact || digit != '0';
    } else if (place >= kWholeDigits + kFractionDigits) {
      return kLargestNumber + 1;
    } else {
      value += (digit - '0') * power_of_ten(place);
    }
  }
  return value + (inexact && round_up ? 1 : 0);
}

Fixed NumberRule::count(Fixed from, Fixed to, Taken taken) const {
  from = std::max(from, low);
  to = std::min(to, high);
  if (from > to) return 0;
  const auto used =
      std::count_if(taken.begin(), taken.end(), [&](Fixed value) { return from <= value && value <= to; });
  const auto multiples = [&](Fixed unit) { return floor_divide(to, unit) - floor_divide(from - 1, unit); };
  return multiples(step) - (gap != 0 ? multiples(gap) : 0) - used;
}

bool NumberState::take(const NumberRule& rule, char byte, Taken taken) {
  const bool is_free = rule.is_free() && !distinct;
  const auto enter = [this](Part next) {
    part = next;
    digits = 0;
  };
  if (byte >= '0' && byte <= '9') {
    if (!take_digit(byte - '0')) return false;
  } else if (byte == '-' && part == Part::sign) {
    negative = true;
    enter(Part::whole);
  } else if ((byte == '-' || byte == '+') && part == Part::exponent_sign) {
    enter(Part::exponent);
  } else if (byte == '.' && digits > 0 && part < Part::fraction && rule.step % kOne != 0) {
    enter(Part::fraction);
  } else if ((byte == 'e' || byte == 'E') && digits > 0 && part <= Part::fraction && is_free && rule.step == 1) {
    enter(Part::exponent_sign);
  } else {
    return false;
  }
  if (!is_free) return can_continue(rule, taken);
  magnitude = 0;  // so that all numbers of one shape share a mask
  return true;
}

bool NumberState::take_digit(int digit) {
  if (part == Part::zero) return false;
  ++digits;
  if (part == Part::fraction) {
    magnitude += digit * power_of_ten(kFractionDigits - digits);
    return digits <= kFractionDigits;
  }
  if (part > Part::fraction) {
    part = Part::exponent;
    return digits <= kExponentDigits;
  }
  part = digits == 1 && digit == 0 ? Part::zero : Part::whole;
  magnitude = magnitude * 10 + digit * kOne;
  return digits <= kWholeDigits;
}

// Whether an allowed number has one of the `width` magnitudes that start at `from`. There is no negative zero.
bool NumberState::reaches(const NumberRule& rule, Fixed from, Fixed width, Taken taken) const {
  const Fixed to = from + width - 1;
  return (negative ? rule.count(-to, -std::max<Fixed>(from, 1), taken) : rule.count(from, to, taken)) > 0;
}

bool NumberState::can_continue(const NumberRule& rule, Taken taken) const {
  if (part == Part::fraction) return reaches(rule, magnitude, power_of_ten(kFractionDigits - digits), taken);
  if (digits == 0) return reaches(rule, 0, kLargestNumber + 1, taken);
  for (int more = 0; more <= (part == Part::zero ? 0 : kWholeDigits - digits); ++more) {
    if (reaches(rule, magnitude * power_of_ten(more), kOne * power_of_ten(more), taken)) return true;
  }
  return false;
}

bool NumberState::can_end(const NumberRule& rule, Taken taken) const {
  return digits > 0 && ((rule.is_free() && !distinct) || reaches(rule, magnitude, 1, taken));
}

bool StringRule::admits(std::string_view text) const {
  const std::size_t length = count_characters(text);
  return length >= min_length && length <= max_length && (!pattern || pattern->admits(text));
}

std::uint32_t StringRule::count(Taken taken, std::uint32_t enough) const {
  const std::uint32_t shortest = pattern ? pattern->distance(0) : min_length;
  if (shortest == Pattern::kNever || shortest > max_length) return 0;
  if (taken.empty() && enough == 1) return 1;
  if (pattern) return UntakenStrings{*this, taken}.starting_with({}, enough);
  return max_length > 0 ? enough : 1 - taken.size();
}

bool StringState::take(const StringRule& rule, char byte, Taken taken) {
  switch (part) {
    case Part::opening:
      part = Part::body;
      return byte == '"';
    case Part::body:
      return take_in_body(rule, static_cast<unsigned char>(byte), taken);
    case Part::escape:
      return take_escaped(rule, byte, taken);
    case Part::hex: {
      unsigned digit = 0;
      if (std::from_chars(&byte, &byte + 1, digit, 16).ec != std::errc()) return false;
      const int bits = 4 * --missing;
      return narrow(rule, (low >> (bits + 4) << 4 | digit) << bits, bits, taken);
    }
    case Part::continuation: {
      const int bits = 6 * --missing;
      return is_continuation(byte) && narrow(rule, (low >> (bits + 6) << 6 | (byte & 0x3F)) << bits, bits, taken);
    }
    case Part::closed:
      break;
  }
  return false;
}

bool StringState::take_in_body(const StringRule& rule, unsigned char byte, Taken taken) {
  if (byte == '"') {
    part = Part::closed;
    const bool matches = rule.pattern ? rule.pattern->distance(pattern_state) == 0 : length >= rule.min_length;
    return matches && !is_taken(taken, digest);
  }
  if (byte == '\\') {
    part = Part::escape;
    return has_room(rule, 0, 0x1F, taken) || has_room(rule, '"', '"', taken) || has_room(rule, '\\', '\\', taken);
  }
  if (byte < 0x80) return byte >= ' ' && add(rule, byte, taken);
  if (byte < 0xC0 || byte > 0xF4) return false;
  part = Part::continuation;
  missing = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
  low = missing == 1 ? 0x80 : missing == 2 ? 0x800 : 0x10000;  // no overlong forms
  high = kLastCharacter;
  return narrow(rule, (byte & (0x3F >> missing)) << (6 * missing), 6 * missing, taken);
}

// Under a pattern only what must be escaped may be: a model that is short of choices would wander into \u0031.
bool StringState::take_escaped(const StringRule& rule, char byte, Taken taken) {
  if (byte == 'u') {
    part = Part::hex;
    missing = 4;
    high = rule.pattern ? 0x1F : 0xFFFF;
    return has_room(rule, 0, high, taken);
  }
  const std::size_t known = std::string_view(rule.pattern ? "\"\\bfnrt" : "\"\\bfnrt/").find(byte);
  return known != std::string_view::npos && add(rule, "\"\\\b\f\n\r\t/"[known], taken);
}

bool StringState::narrow(const StringRule& rule, char32_t from, int open_bits, Taken taken) {
  low = std::max(low, from);
  high = std::min<char32_t>(high, from + (1U << open_bits) - 1);
  if (low > high || (low >= 0xD800 && high < 0xE000)) return false;
  if (missing == 0) return add(rule, low, taken);
  if (!has_room(rule, low, high, taken)) return false;
  // Where any character will do, all that are equally unfinished become one state, and share a mask.
  const char32_t size = 1U << open_bits;
  if (!rule.pattern && !distinct && high - low + 1 == size && (high < 0xD800 || low >= 0xE000)) {
    low = 0x40000;
    high = low + size - 1;
  }
  return true;
}

bool StringState::has_room(const StringRule& rule, char32_t from, char32_t to, Taken taken) const {
  if (length >= rule.max_length) return false;
  if (rule.pattern) {
    if (taken.empty()) return rule.pattern->distance_after(pattern_state, from, to) < rule.max_length - length;
    return UntakenStrings{rule, taken}.continuing({pattern_state, length, digest}, from, to, 1) > 0;
  }
  // Free text can still get away from what is taken, until its last character.
  if (length + 1 < rule.max_length) return true;
  for (char32_t character = from; character <= to; ++character) {
    if (!is_taken(taken, digest_with(digest, character))) return true;
  }
  return false;
}

bool StringState::add(const StringRule& rule, char32_t character, Taken taken) {
  if (!has_room(rule, character, character, taken)) return false;
  if (rule.pattern) pattern_state = rule.pattern->next(pattern_state, character);
  if (rule.max_length != kUnlimited || length < rule.min_length) ++length;
  if (distinct) digest = digest_with(digest, character);
  part = Part::body;
  low = 0;
  high = 0;
  return true;
}

}  // namespace quire::text::schema
