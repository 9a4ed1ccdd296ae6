#pragma once

#include <span>

#include "execution/config.h"
#include "execution/gguf/gguf_header.h"

// A GGUF model in transformers' terms, so that one description of each family serves both formats.
namespace quire::execution {

// The headers of a model's files, in order. Only the first describes the model. Refuses a set that is not whole.
void check_gguf_parts(std::span<const GgufHeader> parts);

// The key that marks a config as made from a GGUF file.
inline constexpr const char* kFromGguf = "from_gguf";

// What its config.json would be.
Config config_of_gguf(std::span<const GgufHeader> parts);

// One part's tensors. Those of an architecture that quire does not run keep their names.
TensorInfos tensors_of_gguf(const GgufHeader& part, const Config& config);

}  // namespace quire::execution
