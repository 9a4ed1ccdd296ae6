#include "text/tokenizer/byte_alphabet.h"

#include <array>

#include "text/utf8.h"

namespace quire::text {
namespace {

struct ByteAlphabet {
  std::array<char32_t, 256> letters{};
  std::array<int, 256 + 68> bytes{};  // by letter; -1 for none

  // Printable Latin-1 stands for itself. The other 68 bytes take the letters from U+0100 on.
  constexpr ByteAlphabet() {
    bytes.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = printable ? byte : spare++;
      bytes[letters[byte]] = byte;
    }
  }
};

constexpr ByteAlphabet kByteAlphabet;

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_character(spelling, kByteAlphabet.letters[static_cast<unsigned char>(byte)]);
  return spelling;
}

std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const auto [code, size] = first_character(spelling);
    if (code >= kByteAlphabet.bytes.size() || kByteAlphabet.bytes[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteAlphabet.bytes[code]);
    spelling.remove_prefix(size);
  }
  return bytes;
}

}  // namespace quire::text
