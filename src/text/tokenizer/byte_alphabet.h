#pragma once

#include <optional>
#include <string>
#include <string_view>

// Byte-level vocabularies spell each byte as one printable character: a space is "Ġ".
namespace quire::text {

std::string spell_bytes(std::string_view bytes);

// Empty if the spelling holds a character from outside that alphabet.
std::optional<std::string> spelled_bytes(std::string_view spelling);

}  // namespace quire::text
