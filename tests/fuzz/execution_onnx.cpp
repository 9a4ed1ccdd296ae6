#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "execution/onnx/piper_model.h"
#include "fuzz/target.h"

namespace quire::fuzz {

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  // A Gather of the input from one tensor of one float.
  const std::string smallest = "\x3a\x29\x0a\x14\x0a\x03sid\x0a\x05input\x22\x06Gather"s +
                               "\x2a\x11\x08\x01\x08\x01\x10\x01\x42\x03sid\x4a\x04\x00\x00\x00\x00"s;
  return {smallest, read_file("tests/fixtures/voices/de_DE-tiny-high.onnx")};
}

// The input is a file. Nothing outside it may be read, and accepted tensors must lie inside it.
void run(std::string_view input) {
  const auto read = [input](Bytes offset, Bytes count) {
    if (offset > input.size() || count > input.size() - offset) std::abort();
    return std::string(input.substr(offset, count));
  };
  const execution::Config settings(nlohmann::json::object(), "settings");
  for (const auto& [name, tensor] : execution::read_piper_model("input", input.size(), read, settings).tensors) {
    Bytes bytes = sizeof(float);
    for (const std::int64_t size : tensor.shape) bytes *= size;
    if (bytes != tensor.bytes || tensor.offset + tensor.bytes > input.size()) std::abort();
  }
}

}  // namespace quire::fuzz
