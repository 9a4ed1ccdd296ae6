#include "models/blueprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "models/families/family.h"

namespace quire::models {

Family describe_gpt2, describe_gpt_bigcode, describe_llama, describe_qwen2, describe_qwen3, describe_whisper;

namespace {

struct KnownFamily {
  Family* describe;
  std::vector<std::string_view> classes;  // transformers' language model and its trunk
};

const KnownFamily& family_named_in(const execution::Config& config) {
  static const std::map<std::string_view, KnownFamily> kFamilies{
      {"gpt2", {describe_gpt2, {"GPT2LMHeadModel", "GPT2DoubleHeadsModel", "GPT2Model"}}},
      {"gpt_bigcode", {describe_gpt_bigcode, {"GPTBigCodeForCausalLM", "GPTBigCodeLMHeadModel", "GPTBigCodeModel"}}},
      {"llama", {describe_llama, {"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"}}},
      {"qwen2", {describe_qwen2, {"Qwen2ForCausalLM", "Qwen2Model"}}},
      {"qwen3", {describe_qwen3, {"Qwen3ForCausalLM", "Qwen3Model"}}},
      {"whisper", {describe_whisper, {"WhisperForConditionalGeneration", "WhisperModel"}}},
  };
  const std::string type = config.text("model_type").value_or("");
  if (const auto family = kFamilies.find(type); family != kFamilies.end()) return family->second;
  std::vector<std::string_view> known;
  known.reserve(kFamilies.size());
  for (const auto& [name, family] : kFamilies) known.push_back(name);
  if (type.empty()) reject("{} has no model_type; quire runs {}", config.origin(), fmt::join(known, ", "));
  reject("{}: model_type \"{:.60}\" is not supported; quire runs {}", config.origin(), type, fmt::join(known, ", "));
}

}  // namespace

Blueprint read_blueprint(const execution::Config& config, Checkpoint& checkpoint) {
  const KnownFamily& family = family_named_in(config);
  for (const nlohmann::json& name : config.json().value("architectures", nlohmann::json())) {
    if (!name.is_string() || std::ranges::count(family.classes, name.get<std::string>()) == 0) {
      reject("{}: architectures names {:.60}, and quire runs this family as {}", config.origin(),
             name.dump(-1, ' ', /*ensure_ascii=*/true), family.classes.front());
    }
  }
  if (!config.flag("is_causal").value_or(true)) reject("{}: is_causal false is not supported", config.origin());
  if (config.has("quantization_config")) {
    reject("{}: quantization_config is not supported; use the original checkpoint, which quire quantises as it loads",
           config.origin());
  }
  Blueprint blueprint = family.describe(config, checkpoint);
  checkpoint.refuse_unused_layers();
  return blueprint;
}

execution::Precision precision_for(const Blueprint& blueprint, execution::Precision asked) {
  constexpr int kLargeWhisperWidth = 1280;
  const auto* whisper = std::get_if<WhisperSpec>(&blueprint);
  const bool needs_int8 = whisper != nullptr && whisper->encoder.shape.width < kLargeWhisperWidth;
  return asked == execution::Precision::int4 && needs_int8 ? execution::Precision::int8 : asked;
}

}  // namespace quire::models
