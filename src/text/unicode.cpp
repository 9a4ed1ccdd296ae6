#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "text/utf8.h"

namespace quire::text {

char general_category(char32_t code) { return utf8proc_category_string(static_cast<int>(code))[0]; }

bool is_decimal_digit(char32_t code) { return utf8proc_category(static_cast<int>(code)) == UTF8PROC_CATEGORY_ND; }

bool is_letter_or_digit(char32_t code) { return general_category(code) == 'L' || general_category(code) == 'N'; }

std::size_t first_grapheme_size(std::string_view text) {
  auto [previous, size] = first_character(text);
  utf8proc_int32_t state = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    // Within ASCII only CR LF is one cluster, so most text needs no look-up.
    if (previous < 0x80 && next.code < 0x80 && previous != '\r') break;
    if (utf8proc_grapheme_break_stateful(static_cast<int>(previous), static_cast<int>(next.code), &state)) break;
    previous = next.code;
    size += next.size;
  }
  return size;
}

// utf8proc_map would do all of this, but it orders a run of combining marks in quadratic time.
std::string normalised(std::string text, NormalForm form) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (form.compatibility ? UTF8PROC_COMPAT : 0) |
                                                      (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  std::vector<utf8proc_int32_t> codes;
  codes.reserve(text.size());
  for (std::string_view rest = text; !rest.empty();) {
    const auto [code, size] = first_character(rest);
    std::array<utf8proc_int32_t, 32> parts;  // the longest decomposition has 18
    const auto count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    rest.remove_prefix(size);
  }
  const auto combining_class = [](utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end = std::ranges::find(marks, codes.end(), 0, combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end == codes.end() ? end : end + 1;
  }
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  text.clear();
  for (const utf8proc_int32_t code : codes) append_character(text, code);
  return text;
}

}  // namespace quire::text
