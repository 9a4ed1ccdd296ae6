#include <cstdlib>

#include "execution/estimate/estimate.h"
#include "execution/safetensors_header.h"
#include "fuzz/target.h"

namespace quire::fuzz {

std::vector<std::string> seeds() {
  return {
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)"
      R"("b":{"dtype":"BF16","shape":[],"data_offsets":[24,26]}}  )",
      R"({"e":{"dtype":"U8","shape":[0,9],"data_offsets":[0,0]},"q":{"dtype":"F4","shape":[4],"data_offsets":[0,2]}})"};
}

// The input is a header, and its first bytes also serve as a length prefix. Accepted tensors must lie in the file.
void run(std::string_view input) {
  try {
    execution::safetensors_header_bytes(input, "input");
  } catch (const Error& error) {
    if (error.fault() == Fault::internal) throw;
  }
  const Bytes data_start = execution::kSafetensorsPrefixBytes + input.size();
  Bytes file_bytes = data_start;
  std::vector<execution::TensorInfo> tensors;
  for (const auto& [name, tensor] : execution::parse_safetensors_header(input, std::nullopt, "input")) {
    tensors.push_back(tensor);
    file_bytes += tensor.bytes;
  }
  for (const execution::TensorInfo& tensor : tensors) {
    if (tensor.offset < data_start || tensor.offset + tensor.bytes > file_bytes) std::abort();
  }
  if (!tensors.empty() && execution::weights_of(tensors, std::nullopt).value != file_bytes - data_start) std::abort();
  execution::weights_of(tensors, execution::Precision::fp32);
}

}  // namespace quire::fuzz
