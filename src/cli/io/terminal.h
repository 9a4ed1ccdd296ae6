#pragma once

#include <cstdio>
#include <string>
#include <string_view>

// Text from a model or a file must not drive the terminal.
namespace quire::cli {

// Prints and flushes it. A terminal gets no control characters but line feeds and tabs.
void print_as_text(std::string_view text, std::FILE* stream = stdout);

// For a file's name or a part of its text, on one line: control characters and broken UTF-8 become escapes.
std::string printable(std::string_view text);

}  // namespace quire::cli
