#pragma once

#include <string_view>

namespace quire::tasks {

// Bytes before zlib's compression over bytes after it.
float compression_ratio(std::string_view text);

}  // namespace quire::tasks
