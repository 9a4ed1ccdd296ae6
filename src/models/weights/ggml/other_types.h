#pragma once

#include <string_view>

#include "models/weights/ggml/block_bytes.h"

// The GGUF types that are only ever decoded to floats.
namespace quire::models::ggml {

using DecodeBlock = void (*)(Block stored, float* values);

// Null for any other type.
DecodeBlock find_block_decoder(std::string_view name);

}  // namespace quire::models::ggml
