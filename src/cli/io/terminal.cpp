#include "cli/io/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "text/utf8.h"

namespace quire::cli {
namespace {

// U+0080 to U+009F count too: to some terminals, U+009B is the same as ESC [.
std::string without_controls(std::string_view text) {
  std::u32string codes = text::code_points_of(text);
  std::erase_if(codes, [](char32_t code) {
    return (code < U' ' && code != U'\n' && code != U'\t') || (code >= 0x7F && code <= 0x9F);
  });
  return text::utf8_of(codes);
}

}  // namespace

void print_as_text(std::string_view text, std::FILE* stream) {
  if (isatty(fileno(stream)) != 0) {
    fmt::print(stream, "{}", without_controls(text));
  } else {
    fmt::print(stream, "{}", text);
  }
  std::fflush(stream);
}

std::string printable(std::string_view text) {
  const auto is_plain = [](unsigned char byte) { return byte >= ' ' && byte < 0x7F; };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace quire::cli
