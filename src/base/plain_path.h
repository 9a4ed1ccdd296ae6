#pragma once

#include <cctype>
#include <string_view>

namespace quire {

// A relative path that cannot leave its folder and needs no escaping in a URL. Names that a server or an index file
// gives become paths, so they must be plain.
inline bool is_plain_path(std::string_view path) {
  char previous = '/';
  for (const char letter : path) {
    const bool word = std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-';
    if (!word && (previous == '/' || (letter != '.' && letter != '/'))) return false;
    previous = letter;
  }
  return previous != '/';
}

inline bool is_plain_name(std::string_view name) {
  return is_plain_path(name) && name.find('/') == std::string_view::npos;
}

}  // namespace quire
