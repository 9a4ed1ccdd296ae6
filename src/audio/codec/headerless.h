#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "audio/codec/encoder.h"

namespace quire::audio {

// Reads one of the encodings that have no header. For `pcm`, the number of bytes is even.
std::vector<std::int16_t> decode_headerless(std::string_view bytes, Encoding encoding);

}  // namespace quire::audio
