#include "server/body/base64.h"

extern "C" {
#include <libavutil/base64.h>
}

namespace quire::server {

std::string to_base64(std::string_view bytes) {
  std::string text(AV_BASE64_SIZE(bytes.size()), '\0');
  av_base64_encode(text.data(), static_cast<int>(text.size()), reinterpret_cast<const std::uint8_t*>(bytes.data()),
                   static_cast<int>(bytes.size()));
  text.pop_back();
  return text;
}

std::optional<std::string> from_base64(const std::string& text) {
  // The decoder would stop without complaint at a NUL, or at padding in the middle.
  const std::size_t digits = text.find_last_not_of('=') + 1;
  std::string bytes(digits * 3 / 4, '\0');
  const int size =
      av_base64_decode(reinterpret_cast<std::uint8_t*>(bytes.data()), text.c_str(), static_cast<int>(bytes.size()));
  return size == std::ssize(bytes) && digits % 4 != 1 ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace quire::server
