#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <string>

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

}  // namespace quire::cli
