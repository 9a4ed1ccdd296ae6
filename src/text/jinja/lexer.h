#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quire::text::jinja {

struct Lexeme {
  enum class Kind { text, print_start, block_start, tag_end, name, string, integer, real, symbol, end };
  Kind kind;
  std::string text;  // a string's escapes are resolved
  int line;
};

// With trim_blocks and lstrip_blocks, as transformers sets them. The last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace quire::text::jinja
