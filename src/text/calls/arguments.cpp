#include "text/calls/arguments.h"

#include <fmt/format.h>

namespace quire::text {

// In the spelling of a dumped schema, with which a constant is compared byte by byte.
void append_escaped(std::string& json, char byte) {
  constexpr std::string_view kBytes = "\"\\\n\t\r\b\f";
  constexpr std::string_view kLetters = "\"\\ntrbf";
  if (const std::size_t at = kBytes.find(byte); at != std::string_view::npos) {
    json += '\\';
    json += kLetters[at];
  } else if (static_cast<unsigned char>(byte) < ' ') {
    json += fmt::format("\\u{:04x}", static_cast<int>(byte));
  } else {
    json += byte;
  }
}

void append_escaped(std::string& json, std::string_view text) {
  for (const char byte : text) append_escaped(json, byte);
}

bool JsonArguments::take_byte(char byte, Transcribed& out) {
  if (!has_begun_ && byte != '{') return !is_strict_ && is_blank_byte(byte);
  has_begun_ = true;
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
  } else if (byte == '<') {  // a marker came before the last brace
    return false;
  } else {
    in_string_ = byte == '"';
    if (is_one_of(byte, "{[")) ++depth_;
    if (is_one_of(byte, "}]")) --depth_;
  }
  out.json += byte;
  return true;
}

void JsonArguments::finish(Transcribed& out) const {
  if (!has_begun_) out.json += "{}";
}

}  // namespace quire::text
