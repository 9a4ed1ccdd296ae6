#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace quire::execution {

// What a file's header says of one tensor.
struct TensorInfo {
  std::string dtype;                // as the file spells it: F32, F16, BF16, Q4_K, ...
  std::vector<std::int64_t> shape;  // outermost first
  Bytes offset;                     // from the start of the file
  Bytes bytes;

  // Where the file departs from transformers' layout.
  bool transposed = false;
  std::uint64_t interleaved_heads = 0;  // in so many first heads, the rows of the two halves alternate
  int interleaved_head_size = 0;
};

using TensorInfos = std::map<std::string, TensorInfo>;

}  // namespace quire::execution
