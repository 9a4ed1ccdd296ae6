#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "execution/tensor_info.h"

// A safetensors file is an 8-byte length, a JSON header of that length, and the tensors end to end.
// Every refusal is an Error that names `origin`.
namespace quire::execution {

inline constexpr Bytes kSafetensorsPrefixBytes = 8;

// The length of the JSON header, which does not count the prefix. Takes the file's first bytes, however few.
Bytes safetensors_header_bytes(std::string_view first_eight, std::string_view origin);

// `header_json` is the whole header, padding included. With `file_bytes`, the tensors must fill the file exactly.
TensorInfos parse_safetensors_header(std::string_view header_json, std::optional<Bytes> file_bytes,
                                     std::string_view origin);

// Bits per element, for the types that the format defines.
std::optional<int> dtype_bits(std::string_view dtype);

}  // namespace quire::execution
