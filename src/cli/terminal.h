#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace quire::cli {

// A model's control characters would drive the terminal.
inline void print_reply_text(std::string text) {
  if (isatty(STDOUT_FILENO) != 0) {
    std::erase_if(text,
                  [](unsigned char byte) { return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F; });
  }
  fmt::print("{}", text);
  std::fflush(stdout);
}

}  // namespace quire::cli
