#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "execution/tensor_info.h"

namespace quire::execution {

struct OnnxNode {
  std::string operation;
  std::vector<std::string> inputs;
  // Along the first axis, for a convolution.
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
};

// What an ONNX file says of its weights. The graph is never run: its nodes only tell which tensor is which.
struct OnnxGraph {
  TensorInfos tensors;  // only those whose `dtype` is F32 can be read
  std::vector<OnnxNode> nodes;
};

// Reads `count` bytes that lie inside the file.
using OnnxBytes = std::function<std::string(Bytes offset, Bytes count)>;

// Reads no tensor's values, and keeps only the nodes that `is_wanted`. Refuses a file that is damaged, or is not ONNX.
OnnxGraph read_onnx_graph(const std::string& origin, Bytes file_bytes, const OnnxBytes& read,
                          const std::function<bool(const OnnxNode&)>& is_wanted);

}  // namespace quire::execution
