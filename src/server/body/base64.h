#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quire::server {

std::string to_base64(std::string_view bytes);
// Empty when the text is not base64.
std::optional<std::string> from_base64(const std::string& text);

}  // namespace quire::server
