#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>

namespace quire::cli {

// A model's control characters would drive the terminal.
inline void print_reply_text(std::string text, std::FILE* stream = stdout) {
  if (isatty(fileno(stream)) != 0) {
    std::erase_if(text,
                  [](unsigned char byte) { return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F; });
  }
  fmt::print(stream, "{}", text);
  std::fflush(stream);
}

// For a file's name or a part of its text, on one line: control characters and broken UTF-8 become escapes.
inline std::string printable(std::string_view text) {
  const auto is_plain = [](unsigned char byte) { return byte >= ' ' && byte < 0x7F; };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace quire::cli
