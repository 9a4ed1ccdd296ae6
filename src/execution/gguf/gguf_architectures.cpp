// What each architecture's metadata means in its family's config.json.

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "execution/gguf/gguf_config.h"

namespace quire::execution {
namespace {

// A layer is `special` where its mark is not 0, and else has full attention.
void write_layer_types(GgufConfigWriter& writer, const std::vector<std::uint64_t>& marks, const char* special) {
  for (const std::uint64_t mark : marks) writer.json["layer_types"].push_back(mark != 0 ? special : "full_attention");
}

// Files have a mark for each layer, or the period of the layers that see everything, or leave it to the architecture.
std::vector<std::uint64_t> sliding_layers(const GgufConfigWriter& writer, std::uint64_t usual_period) {
  constexpr std::string_view kKey = "attention.sliding_window_pattern";
  std::vector<std::uint64_t> marks = writer.per_layer(kKey);
  if (writer.is_list(kKey)) return marks;
  const std::uint64_t period = marks.empty() ? usual_period : marks.front();
  marks.assign(writer.layers(), 0);
  for (std::size_t layer = 0; layer < marks.size() && writer.json.contains("sliding_window"); ++layer)
    marks[layer] = period == 0 || (layer + 1) % period != 0 ? 1 : 0;
  return marks;
}

void write_plain(GgufConfigWriter& writer) { writer.write_rotary(); }

void write_llama(GgufConfigWriter& writer) {
  writer.write_rotary();
  // Mixtral is stored under Llama's name.
  if (writer.json.contains("num_experts")) writer.json["model_type"] = "mixtral";
}

// With a KV head for each query head, StarCoder is stored as GPT-2 is.
void write_gpt(GgufConfigWriter& writer) {
  const bool multi_query = writer.architecture() == "starcoder" && writer.integer("attention.head_count_kv") == 1;
  writer.json["model_type"] = multi_query ? "gpt_bigcode" : "gpt2";
  writer.json["multi_query"] = multi_query;
  writer.copy_count("feed_forward_length", "n_inner");
  writer.copy_number("attention.layer_norm_epsilon", "layer_norm_epsilon");
}

void write_qwen3_moe(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.json["norm_topk_prob"] = writer.flag("expert_weights_norm").value_or(true);
  for (int layer = 0; layer < writer.layers(); ++layer) {
    if (writer.tensor(fmt::format("blk.{}.ffn_up.weight", layer)) != nullptr)
      writer.json["mlp_only_layers"].push_back(layer);
  }
}

void write_qwen3_5(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.copy_count("expert_shared_feed_forward_length", "shared_expert_intermediate_size");
  writer.copy_count("full_attention_interval", "full_attention_interval");
  write_layer_types(writer, writer.per_layer("attention.recurrent_layers"), "linear_attention");
  writer.copy_count("ssm.conv_kernel", "linear_conv_kernel_dim", /*required=*/true);
  writer.copy_count("ssm.group_count", "linear_num_key_heads", /*required=*/true);
  writer.copy_count("ssm.state_size", "linear_key_head_dim", /*required=*/true);
  writer.copy_count("ssm.time_step_rank", "linear_num_value_heads", /*required=*/true);
  writer.copy_count("ssm.inner_size", "linear_value_head_dim", /*required=*/true);
  nlohmann::json& value_size = writer.json["linear_value_head_dim"];
  value_size = value_size.get<std::uint64_t>() / std::max<std::uint64_t>(1, writer.json["linear_num_value_heads"]);
}

void write_gemma3(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.copy_number("rope.freq_base_swa", "rope_local_base_freq");
  if (writer.number("final_logit_softcapping") > 0)
    writer.copy_number("final_logit_softcapping", "final_logit_softcapping");
  write_layer_types(writer, sliding_layers(writer, 6), "sliding_attention");
  // Files do not say how attention is scaled. Only the 27B model, of 62 layers, does not go by its heads' size.
  const double by_width = writer.json.value("hidden_size", 0.0) / writer.json.value("num_attention_heads", 1.0);
  writer.json["query_pre_attn_scalar"] = writer.layers() == 62 ? by_width : writer.json.value("head_dim", 0.0);
}

void write_gemma4(GgufConfigWriter& writer) {
  nlohmann::json& json = writer.json;
  writer.write_rotary();
  // The global layers' unturned pairs are in rope_freqs.weight.
  json["rope_parameters"]["full_attention"]["rope_theta"] = json.value("rope_theta", 1e6);
  json["rope_parameters"]["sliding_attention"]["rope_theta"] = writer.number("rope.freq_base_swa").value_or(1e4);
  if (writer.number("final_logit_softcapping") > 0)
    writer.copy_number("final_logit_softcapping", "final_logit_softcapping");
  writer.copy_count("attention.key_length", "global_head_dim", /*required=*/true);
  writer.copy_count("attention.key_length_swa", "head_dim", /*required=*/true);
  writer.copy_count("attention.shared_kv_layers", "num_kv_shared_layers");
  json["hidden_size_per_layer_input"] = 0;
  writer.copy_count("embedding_length_per_layer_input", "hidden_size_per_layer_input");
  if (const TensorInfo* table = writer.tensor("per_layer_token_embd.weight"))
    json["vocab_size_per_layer_input"] = table->shape.front();
  json["enable_moe_block"] = json.contains("num_experts");
  const std::vector<std::uint64_t> ffn_widths = writer.per_layer("feed_forward_length");
  json["use_double_wide_mlp"] = !ffn_widths.empty() && ffn_widths.back() != ffn_widths.front();

  const std::vector<std::uint64_t> slides = sliding_layers(writer, 6);
  write_layer_types(writer, slides, "sliding_attention");
  const std::size_t first_global = std::ranges::find(slides, 0) - slides.begin();
  json["attention_k_eq_v"] = writer.tensor(fmt::format("blk.{}.attn_k.weight", first_global)) != nullptr &&
                             writer.tensor(fmt::format("blk.{}.attn_v.weight", first_global)) == nullptr;
  const std::vector<std::uint64_t> kv_heads = writer.per_layer("attention.head_count_kv");
  for (std::size_t layer = 0; layer < kv_heads.size(); ++layer) {
    json["per_layer_config"][std::to_string(layer)] = {
        {"num_key_value_heads", kv_heads[layer]},
        {"head_dim", json[slides[layer] != 0 ? "head_dim" : "global_head_dim"]}};
  }
}

void write_mistral3(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.json["rope_scaling"]["llama_4_scaling_beta"] = writer.number("attention.temperature_scale").value_or(0);
}

void write_granite(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.json["attention_multiplier"] = 1 / std::sqrt(writer.json.value("head_dim", 1.0));
  writer.copy_number("attention.scale", "attention_multiplier");
  writer.copy_number("embedding_scale", "embedding_multiplier");
  writer.copy_number("residual_scale", "residual_multiplier");
  writer.copy_number("logit_scale", "logits_scaling");
  // These two kinds are stored under the same name.
  if (writer.json.contains("num_experts") || writer.flag("rope.scaling.finetuned") == false)
    writer.json["model_type"] = "granitemoehybrid";
}

void write_smollm3(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.json["no_rope_layers"] = writer.per_layer("attention.rope_pattern");
}

void write_lfm2(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.copy_number("attention.layer_norm_rms_epsilon", "norm_eps");
  writer.copy_count("shortconv.l_cache", "conv_L_cache", /*required=*/true);
  writer.copy_count("leading_dense_block_count", "num_dense_layers");
  writer.copy_number("expert_weights_scale", "routed_scaling_factor");
  writer.json["block_auto_adjust_ff_dim"] = false;
  std::vector<std::uint64_t> convolves = writer.per_layer("attention.head_count_kv");
  for (std::uint64_t& mark : convolves) mark = mark == 0 ? 1 : 0;
  write_layer_types(writer, convolves, "conv");
}

void write_gpt_oss(GgufConfigWriter& writer) {
  writer.write_rotary();
  writer.json["rope_scaling"].emplace("truncate", false);
  write_layer_types(writer, sliding_layers(writer, 2), "sliding_attention");
}

}  // namespace

const GgufArchitecture* find_gguf_architecture(std::string_view name) {
  static const std::map<std::string_view, GgufArchitecture> kArchitectures{
      {"gemma3", {"gemma3_text", write_gemma3}},
      {"gemma4", {"gemma4_text", write_gemma4}},
      {"gpt-oss", {"gpt_oss", write_gpt_oss}},
      {"gpt2", {"gpt2", write_gpt}},
      {"granite", {"granite", write_granite}},
      {"lfm2", {"lfm2", write_lfm2}},
      {"lfm2moe", {"lfm2_moe", write_lfm2}},
      {"llama", {"llama", write_llama}},
      {"mistral3", {"ministral3", write_mistral3}},
      {"phi3", {"phi3", write_plain}},
      {"qwen2", {"qwen2", write_plain}},
      {"qwen3", {"qwen3", write_plain}},
      {"qwen35", {"qwen3_5_text", write_qwen3_5}},
      {"qwen35moe", {"qwen3_5_moe_text", write_qwen3_5}},
      {"qwen3moe", {"qwen3_moe", write_qwen3_moe}},
      {"smollm3", {"smollm3", write_smollm3}},
      {"starcoder", {"gpt_bigcode", write_gpt}}};
  const auto found = kArchitectures.find(name);
  return found == kArchitectures.end() ? nullptr : &found->second;
}

}  // namespace quire::execution
