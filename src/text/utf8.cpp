#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace quire::text {
namespace {

struct Utf8Sequence {
  char32_t code;
  std::size_t good;    // bytes that fit a well-formed sequence (table 3-7 of the Unicode standard)
  std::size_t needed;  // 0 if no sequence starts with this byte

  bool whole() const { return needed > 0 && good == needed; }
};

Utf8Sequence read_sequence(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, 1};
  if (lead < 0xC2 || lead > 0xF4) return {0, 1, 0};
  const std::size_t needed = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  Utf8Sequence sequence{static_cast<char32_t>(lead & (0x7F >> needed)), 1, needed};
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (; sequence.good < std::min(needed, text.size()); ++sequence.good) {
    const auto byte = static_cast<unsigned char>(text[sequence.good]);
    if (byte < low || byte > high) break;
    sequence.code = sequence.code << 6 | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return sequence;
}

std::string_view from_last_lead(std::string_view text) {
  std::size_t size = 1;
  while (size < std::min<std::size_t>(4, text.size()) && is_continuation(text[text.size() - size])) ++size;
  return text.substr(text.size() - size);
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Utf8Sequence sequence = read_sequence(bytes);
    text += sequence.whole() ? bytes.substr(0, sequence.good) : kReplacementCharacter;
    bytes.remove_prefix(sequence.good);
  }
  return text;
}

bool is_valid_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Utf8Sequence sequence = read_sequence(bytes);
    if (!sequence.whole()) return false;
    bytes.remove_prefix(sequence.good);
  }
  return true;
}

std::size_t unfinished_suffix(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const std::string_view tail = from_last_lead(bytes);
  const Utf8Sequence sequence = read_sequence(tail);
  return sequence.good == tail.size() && sequence.good < sequence.needed ? tail.size() : 0;
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

Character first_character(std::string_view text) {
  const Utf8Sequence sequence = read_sequence(text);
  return {sequence.whole() ? sequence.code : U'\uFFFD', sequence.good};
}

Character last_character(std::string_view text) {
  const std::string_view tail = from_last_lead(text);
  const Character character = first_character(tail);
  return character.size == tail.size() ? character : Character{U'\uFFFD', 1};
}

void append_character(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

std::u32string code_points_of(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    codes.push_back(code);
    text.remove_prefix(size);
  }
  return codes;
}

std::string utf8_of(std::u32string_view codes) {
  std::string text;
  for (const char32_t code : codes) append_character(text, code);
  return text;
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) text.remove_prefix(first_character(text).size);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code)) text.remove_suffix(last_character(text).size);
  return text;
}

std::size_t find_text(std::string_view text, std::string_view wanted, std::size_t from) {
  if (from > text.size()) return std::string_view::npos;
  if (wanted.empty()) return from;
  if (text.empty()) return std::string_view::npos;
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

std::string replace_all(std::string_view text, std::string_view old_part, std::string_view new_part) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t at = 0; (at = text.find(old_part)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(new_part);
    text.remove_prefix(at + old_part.size());
  }
  return result.append(text);
}

}  // namespace quire::text
