#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace quire::text {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

// Replaces each broken sequence with U+FFFD, as Python's errors="replace" does.
std::string valid_utf8(std::string_view bytes);
bool is_valid_utf8(std::string_view bytes);

// How many bytes at the end begin a character without finishing it: 0 to 3.
std::size_t unfinished_suffix(std::string_view bytes);

std::size_t count_characters(std::string_view text);

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

struct Character {
  char32_t code;     // U+FFFD for a broken sequence
  std::size_t size;  // bytes, at least 1
};

// `text` must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

// False for a surrogate, and above U+10FFFF.
constexpr bool is_scalar_value(char32_t code) { return code < 0xD800 || (code >= 0xE000 && code <= 0x10FFFF); }

void append_character(std::string& text, char32_t code);

std::u32string code_points_of(std::string_view text);
std::string utf8_of(std::u32string_view codes);

// Unicode's White_Space property.
bool is_white_space(char32_t code);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

// Like std::string_view::find, but in linear time whatever the two hold.
std::size_t find_text(std::string_view text, std::string_view wanted, std::size_t from = 0);

// `old_part` must not be empty.
std::string replace_all(std::string_view text, std::string_view old_part, std::string_view new_part);

}  // namespace quire::text
