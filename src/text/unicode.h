#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What the Unicode character database says of characters.
namespace quire::text {

// The first letter of the general category: L for a letter, N for a number, S for a symbol, and so on.
char general_category(char32_t code);
bool is_decimal_digit(char32_t code);
// Of the general categories L and N.
bool is_letter_or_digit(char32_t code);

// The bytes of the extended grapheme cluster that `text` starts with. `text` must not be empty.
std::size_t first_grapheme_size(std::string_view text);

struct NormalForm {
  bool compatibility;
  bool composed;
};
inline constexpr NormalForm kNfc{.compatibility = false, .composed = true};
inline constexpr NormalForm kNfkc{.compatibility = true, .composed = true};

std::string normalised(std::string text, NormalForm form);

}  // namespace quire::text
