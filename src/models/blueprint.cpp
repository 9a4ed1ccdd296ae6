#include "models/blueprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "execution/language_config.h"
#include "models/embedding/pooled_blueprint.h"
#include "models/families/parts/family.h"

namespace quire::models {

Family describe_bert, describe_gemma3, describe_gemma4, describe_gpt2, describe_gpt_bigcode, describe_gpt_oss,
    describe_granite, describe_lfm2, describe_lfm2_moe, describe_llama, describe_ministral3, describe_mistral,
    describe_parakeet, describe_phi3, describe_piper, describe_qwen2, describe_qwen3, describe_qwen3_moe,
    describe_qwen3_5, describe_qwen3_5_moe, describe_roberta, describe_smollm3, describe_whisper, describe_xlm_roberta;

namespace {

struct KnownFamily {
  Family* describe;
  std::vector<std::string_view> classes;  // transformers' language model, its trunk, and any multimodal wrapper
  std::string_view quantization;          // the quant_method in which it is published, beside fp8
};

const KnownFamily& family_named_in(const execution::Config& config) {
  static const std::map<std::string_view, KnownFamily> kFamilies{
      {"bert",
       {describe_bert, {"BertModel", "BertForMaskedLM", "BertForPreTraining", "BertForSequenceClassification"}}},
      {"gemma3_text", {describe_gemma3, {"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration", "Gemma3TextModel"}}},
      {"gemma4_text", {describe_gemma4, {"Gemma4ForCausalLM", "Gemma4ForConditionalGeneration", "Gemma4TextModel"}}},
      {"gemma4_unified_text", {describe_gemma4, {"Gemma4UnifiedForCausalLM", "Gemma4UnifiedForConditionalGeneration"}}},
      {"gpt2", {describe_gpt2, {"GPT2LMHeadModel", "GPT2DoubleHeadsModel", "GPT2Model"}}},
      {"gpt_bigcode", {describe_gpt_bigcode, {"GPTBigCodeForCausalLM", "GPTBigCodeLMHeadModel", "GPTBigCodeModel"}}},
      {"gpt_oss", {describe_gpt_oss, {"GptOssForCausalLM", "GptOssModel"}, "mxfp4"}},
      {"granite", {describe_granite, {"GraniteForCausalLM", "GraniteModel"}}},
      {"lfm2", {describe_lfm2, {"Lfm2ForCausalLM", "Lfm2VlForConditionalGeneration", "Lfm2Model"}}},
      {"lfm2_moe", {describe_lfm2_moe, {"Lfm2MoeForCausalLM", "Lfm2MoeModel"}}},
      {"llama", {describe_llama, {"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"}}},
      {"ministral", {describe_mistral, {"MinistralForCausalLM", "MistralForCausalLM", "MinistralModel"}}},
      {"ministral3",
       {describe_ministral3, {"Ministral3ForCausalLM", "Mistral3ForConditionalGeneration", "Ministral3Model"}}},
      {"mistral", {describe_mistral, {"MistralForCausalLM", "Mistral3ForConditionalGeneration", "MistralModel"}}},
      {"parakeet_tdt", {describe_parakeet, {"ParakeetForTDT"}}},
      {"phi3", {describe_phi3, {"Phi3ForCausalLM", "Phi3Model"}}},
      {"piper", {describe_piper, {"SynthesizerTrn"}}},
      {"qwen2", {describe_qwen2, {"Qwen2ForCausalLM", "Qwen2Model"}}},
      {"qwen3", {describe_qwen3, {"Qwen3ForCausalLM", "Qwen3Model"}}},
      {"qwen3_5_moe_text",
       {describe_qwen3_5_moe, {"Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeTextModel"}}},
      {"qwen3_5_text",
       {describe_qwen3_5, {"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration", "Qwen3_5TextModel"}}},
      {"qwen3_moe", {describe_qwen3_moe, {"Qwen3MoeForCausalLM", "Qwen3MoeModel"}}},
      {"roberta", {describe_roberta, {"RobertaModel", "RobertaForMaskedLM", "RobertaForSequenceClassification"}}},
      {"smollm3", {describe_smollm3, {"SmolLM3ForCausalLM", "SmolLM3Model"}}},
      {"whisper", {describe_whisper, {"WhisperForConditionalGeneration", "WhisperModel"}}},
      {"xlm-roberta",
       {describe_xlm_roberta, {"XLMRobertaModel", "XLMRobertaForMaskedLM", "XLMRobertaForSequenceClassification"}}},
  };
  const std::string type = config.text("model_type").value_or("");
  // A language model may go by the name of its multimodal wrapper.
  for (const std::string& name : {type, type + "_text"}) {
    if (const auto family = kFamilies.find(name); family != kFamilies.end()) return family->second;
  }
  std::vector<std::string_view> known;
  known.reserve(kFamilies.size());
  for (const auto& [name, family] : kFamilies) known.push_back(name);
  if (type.empty()) reject("{} has no model_type; quire runs {}", config.origin(), fmt::join(known, ", "));
  reject("{}: model_type \"{:.60}\" is not supported; quire runs {}", config.origin(), type, fmt::join(known, ", "));
}

void check_classes(const execution::Config& config, const KnownFamily& family) {
  for (const nlohmann::json& name : config.json().value("architectures", nlohmann::json())) {
    if (!name.is_string() || std::ranges::count(family.classes, name.get<std::string>()) == 0) {
      reject("{}: architectures names {:.60}, and quire runs this family as {}", config.origin(),
             name.dump(-1, ' ', /*ensure_ascii=*/true), family.classes.front());
    }
  }
}

void check_quantization(const execution::Config& config, const KnownFamily& family) {
  const std::optional<execution::Config> quantization = config.child("quantization_config");
  if (!quantization) return;
  const std::optional<std::string> method = quantization->text("quant_method");
  if (method == "fp8" || (method && !method->empty() && method == family.quantization)) return;
  reject(
      "{}: this quantization_config is not supported; use the original checkpoint, which quire quantises as it loads",
      config.origin());
}

// A decoder that is pooled may be saved without its head. If that is called tied, the token table stands for it.
execution::Config with_tied_head(const execution::Config& config) {
  nlohmann::json tied = config.json();
  tied["tie_word_embeddings"] = true;
  return {std::move(tied), config.origin()};
}

}  // namespace

Blueprint read_blueprint(const execution::Config& whole, Checkpoint& checkpoint, const SentenceModules& modules) {
  const execution::Config config = execution::language_config(modules.poolings.empty() ? whole : with_tied_head(whole));
  const KnownFamily& family = family_named_in(config);
  check_classes(whole, family);
  check_quantization(whole, family);
  if (!execution::is_text_encoder(config) && !config.flag("is_causal").value_or(true))
    reject("{}: is_causal false is not supported", config.origin());
  Blueprint blueprint = with_modules(family.describe(config, checkpoint), config, checkpoint, modules);
  checkpoint.refuse_unused_layers();
  return blueprint;
}

execution::Precision precision_for(const Blueprint& blueprint, execution::Precision asked) {
  if (std::holds_alternative<VitsSpec>(blueprint)) return is_integer(asked) ? execution::Precision::fp16 : asked;
  constexpr int kLargeWhisperWidth = 1280;
  const auto* whisper = std::get_if<WhisperSpec>(&blueprint);
  const bool needs_int8 = whisper != nullptr ? whisper->encoder.shape.width < kLargeWhisperWidth
                                             : !std::holds_alternative<LanguageModelSpec>(blueprint);
  return asked == execution::Precision::int4 && needs_int8 ? execution::Precision::int8 : asked;
}

}  // namespace quire::models
