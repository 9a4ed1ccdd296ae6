#include <cstdlib>

#include "execution/estimate/estimate.h"
#include "execution/gguf/gguf_model.h"
#include "fuzz/target.h"

namespace quire::fuzz {
namespace {

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string text(std::string_view value) { return bytes_of<std::uint64_t>(value.size()) + std::string(value); }

std::string tensor(std::string_view name, std::uint64_t columns, std::uint32_t type, std::uint64_t offset) {
  return text(name) + bytes_of(2) + bytes_of(columns) + bytes_of<std::uint64_t>(2) + bytes_of(type) + bytes_of(offset);
}

std::string model_of(const std::string& architecture) {
  enum : std::uint32_t { kCount = 4, kFloat = 6, kText = 8, kList = 9 };
  std::vector<std::string> entries{
      text("general.architecture") + bytes_of(kText) + text(architecture),
      text("general.alignment") + bytes_of(kCount) + bytes_of(32),
      text(architecture + ".rope.scaling.factor") + bytes_of(kFloat) + bytes_of(2.F),
      text("tokenizer.ggml.scores") + bytes_of(kList) + bytes_of(kFloat) + bytes_of<std::uint64_t>(1) + bytes_of(1.F),
      text("tokenizer.ggml.tokens") + bytes_of(kList) + bytes_of(kText) + bytes_of<std::uint64_t>(2) + text("a") +
          text("bc")};
  for (const char* key : {"block_count", "embedding_length", "context_length", "feed_forward_length",
                          "attention.head_count", "rope.dimension_count"}) {
    entries.push_back(text(architecture + "." + key) + bytes_of(kCount) + bytes_of(2));
  }
  std::string file = "GGUF" + bytes_of(3) + bytes_of<std::uint64_t>(2) + bytes_of<std::uint64_t>(entries.size());
  for (const std::string& entry : entries) file += entry;
  return file + tensor("token_embd.weight", 32, 2, 0) + tensor("blk.0.ffn_up.weight", 2, 0, 64) +
         std::string(128, '\0');
}

}  // namespace

std::vector<std::string> seeds() { return {model_of("llama"), model_of("starcoder")}; }

// Accepted tensors must lie in the file.
void run(std::string_view input) {
  const execution::GgufHeader header(
      "input", input.size(), [&](Bytes offset, Bytes count) { return std::string(input.substr(offset, count)); });
  for (const auto& [name, info] : header.tensors()) {
    if (info.offset > input.size() || info.bytes > input.size() - info.offset) std::abort();
  }
  for (const std::string_view token : header.texts("tokenizer.ggml.tokens")) {
    if (input.find(token) == std::string_view::npos) std::abort();
  }
  header.numbers("tokenizer.ggml.scores");
  execution::check_gguf_parts({&header, 1});
  const execution::Config config = execution::config_of_gguf({&header, 1});
  std::vector<execution::TensorInfo> tensors;
  for (const auto& [name, info] : execution::tensors_of_gguf(header, config)) tensors.push_back(info);
  execution::estimate_memory(config, execution::weights_of(tensors, execution::Precision::fp32), {});
}

}  // namespace quire::fuzz
