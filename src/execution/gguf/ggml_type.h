#pragma once

#include <cstdint>
#include <string_view>

namespace quire::execution {

// A type of tensor in a GGUF file. A row is whole blocks.
struct GgmlType {
  std::uint32_t id;
  std::string_view name;
  int block_values;
  int block_bytes;
};

// Null for a type that is unknown or was withdrawn.
const GgmlType* find_ggml_type(std::uint32_t id);
const GgmlType* find_ggml_type(std::string_view name);

}  // namespace quire::execution
