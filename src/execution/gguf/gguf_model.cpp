#include "execution/gguf/gguf_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "execution/gguf/gguf_config.h"

namespace quire::execution {

void check_gguf_parts(std::span<const GgufHeader> parts) {
  std::int64_t tensors = 0;
  for (std::int64_t number = 0; number < std::ssize(parts); ++number) {
    const GgufHeader& part = parts[number];
    const std::int64_t claimed = part.integer("split.no").value_or(0);
    const std::int64_t count = std::max<std::int64_t>(1, part.integer("split.count").value_or(1));
    if (claimed != number || count != std::ssize(parts)) {
      reject("{} is part {} of {}, so its name must end in -{:05}-of-{:05}.gguf, with the other parts beside it",
             part.origin(), claimed + 1, count, claimed + 1, count);
    }
    tensors += std::ssize(part.tensors());
  }
  const std::int64_t promised = parts.front().integer("split.tensors.count").value_or(tensors);
  if (promised != tensors)
    reject("{} belongs to a set of {} tensors, and these parts hold {}", parts.front().origin(), promised, tensors);
}

Config config_of_gguf(std::span<const GgufHeader> parts) {
  GgufConfigWriter writer(parts);
  const GgufArchitecture* architecture = find_gguf_architecture(writer.architecture());
  writer.json["model_type"] = architecture != nullptr ? architecture->model_type : writer.architecture();
  writer.write_shape(/*runs=*/architecture != nullptr);
  if (architecture != nullptr) architecture->write(writer);
  if (const auto causal = writer.flag("attention.causal")) writer.json["is_causal"] = *causal;
  writer.json["tie_word_embeddings"] = writer.tensor("output.weight") == nullptr;
  writer.json[kFromGguf] = true;
  return {std::move(writer.json), writer.origin()};
}

}  // namespace quire::execution
