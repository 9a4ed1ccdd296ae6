#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

// For names and keywords. Bytes beyond ASCII pass unchanged.
namespace quire {

inline constexpr std::string_view kWhitespace = " \t\r\n";

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

// Without `letters` at either end.
inline std::string_view trim(std::string_view text, std::string_view letters = kWhitespace) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
  return text.substr(0, text.find_last_not_of(letters) + 1);
}

}  // namespace quire
