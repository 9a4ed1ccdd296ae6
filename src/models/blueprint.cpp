#include "models/blueprint.h"

#include <fmt/format.h>

#include <map>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "models/families/family.h"

namespace quire::models {

Family describe_gpt2, describe_gpt_bigcode, describe_llama, describe_qwen2, describe_qwen3, describe_whisper;

Blueprint read_blueprint(const execution::Config& config, Checkpoint& checkpoint) {
  static const std::map<std::string_view, Family*> kFamilies{
      {"gpt2", describe_gpt2},   {"gpt_bigcode", describe_gpt_bigcode},
      {"llama", describe_llama}, {"qwen2", describe_qwen2},
      {"qwen3", describe_qwen3}, {"whisper", describe_whisper},
  };
  const std::string type = config.text("model_type").value_or("");
  const auto family = kFamilies.find(type);
  if (family == kFamilies.end()) {
    std::vector<std::string_view> known;
    known.reserve(kFamilies.size());
    for (const auto& [name, describe] : kFamilies) known.push_back(name);
    reject("{}: model_type \"{:.60}\" is not supported; quire runs {}", config.origin(), type, fmt::join(known, ", "));
  }
  if (config.has("quantization_config")) {
    reject("{}: quantization_config is not supported; use the original checkpoint, which quire quantises as it loads",
           config.origin());
  }
  Blueprint blueprint = family->second(config, checkpoint);
  checkpoint.refuse_unused_layers();
  return blueprint;
}

}  // namespace quire::models
