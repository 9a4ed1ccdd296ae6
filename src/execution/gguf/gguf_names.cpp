// How transformers names the tensors of a GGUF file.

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "execution/gguf/gguf_model.h"

namespace quire::execution {
namespace {

// Names are listed without the ".weight" or ".bias" that both sides end with, unless they are `whole`.
using GgufNames = std::map<std::string_view, std::string_view>;

struct GgufNaming {
  std::string_view layer_prefix = "layers.";
  GgufNames in_layer;
  GgufNames outside;
  GgufNames whole;                 // in a layer
  bool interleaves_heads = false;  // Q and K are ordered for a rotary embedding that turns neighbours together
};

// Llama's naming, with these names beside or instead of its own.
GgufNaming like_llama(GgufNaming naming) {
  naming.in_layer.insert({{"attn_norm", "input_layernorm"},
                          {"attn_qkv", "self_attn.qkv_proj"},
                          {"attn_q", "self_attn.q_proj"},
                          {"attn_k", "self_attn.k_proj"},
                          {"attn_v", "self_attn.v_proj"},
                          {"attn_output", "self_attn.o_proj"},
                          {"attn_q_norm", "self_attn.q_norm"},
                          {"attn_k_norm", "self_attn.k_norm"},
                          {"ffn_norm", "post_attention_layernorm"},
                          {"ffn_gate", "mlp.gate_proj"},
                          {"ffn_up", "mlp.up_proj"},
                          {"ffn_down", "mlp.down_proj"},
                          {"ffn_gate_inp", "mlp.gate"},
                          {"ffn_gate_exps", "mlp.experts.gate_proj"},
                          {"ffn_up_exps", "mlp.experts.up_proj"},
                          {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
                          {"ffn_down_exps", "mlp.experts.down_proj"}});
  naming.outside.insert(
      {{"token_embd", "embed_tokens"}, {"output_norm", "norm"}, {"output", "lm_head"}, {"rope_freqs", "rope_freqs"}});
  return naming;
}

GgufNaming gpt_naming() {
  return {.layer_prefix = "h.",
          .in_layer = {{"attn_norm", "ln_1"},
                       {"attn_qkv", "attn.c_attn"},
                       {"attn_output", "attn.c_proj"},
                       {"ffn_norm", "ln_2"},
                       {"ffn_up", "mlp.c_fc"},
                       {"ffn_down", "mlp.c_proj"}},
          .outside = {{"token_embd", "wte"}, {"position_embd", "wpe"}, {"output_norm", "ln_f"}, {"output", "lm_head"}}};
}

GgufNaming qwen3_5_naming() {
  return like_llama({.in_layer = {{"post_attention_norm", "post_attention_layernorm"},
                                  {"attn_qkv", "linear_attn.in_proj_qkv"},
                                  {"attn_gate", "linear_attn.in_proj_z"},
                                  {"attn_qkv_gate", "linear_attn.in_proj_qkv_z"},
                                  {"ssm_beta", "linear_attn.in_proj_b"},
                                  {"ssm_alpha", "linear_attn.in_proj_a"},
                                  {"ssm_beta_alpha", "linear_attn.in_proj_b_a"},
                                  {"ssm_conv1d", "linear_attn.conv1d"},
                                  {"ssm_norm", "linear_attn.norm"},
                                  {"ssm_out", "linear_attn.out_proj"},
                                  {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
                                  {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
                                  {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
                                  {"ffn_down_shexp", "mlp.shared_expert.down_proj"}},
                     .whole = {{"ssm_a", "linear_attn.A_log"}, {"ssm_dt.bias", "linear_attn.dt_bias"}}});
}

GgufNaming gemma_naming() {
  return like_llama({.in_layer = {{"post_attention_norm", "post_attention_layernorm"},
                                  {"ffn_norm", "pre_feedforward_layernorm"},
                                  {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
                                  {"post_ffw_norm", "post_feedforward_layernorm"},
                                  {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
                                  {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
                                  {"ffn_gate_inp", "router.proj"},
                                  {"ffn_gate_exps", "experts.gate_proj"},
                                  {"ffn_up_exps", "experts.up_proj"},
                                  {"ffn_gate_up_exps", "experts.gate_up_proj"},
                                  {"ffn_down_exps", "experts.down_proj"},
                                  {"inp_gate", "per_layer_input_gate"},
                                  {"proj", "per_layer_projection"},
                                  {"post_norm", "post_per_layer_input_norm"}},
                     .outside = {{"per_layer_token_embd", "embed_tokens_per_layer"},
                                 {"per_layer_model_proj", "per_layer_model_projection"},
                                 {"per_layer_proj_norm", "per_layer_projection_norm"}},
                     .whole = {{"ffn_gate_inp.scale", "router.scale"},
                               {"ffn_down_exps.scale", "router.per_expert_scale"},
                               {"layer_output_scale.weight", "layer_scalar"}}});
}

GgufNaming lfm2_naming() {
  return like_llama({.in_layer = {{"attn_norm", "operator_norm"},
                                  {"attn_output", "self_attn.out_proj"},
                                  {"attn_q_norm", "self_attn.q_layernorm"},
                                  {"attn_k_norm", "self_attn.k_layernorm"},
                                  {"shortconv.conv", "conv.conv"},
                                  {"shortconv.in_proj", "conv.in_proj"},
                                  {"shortconv.out_proj", "conv.out_proj"},
                                  {"ffn_norm", "ffn_norm"},
                                  {"ffn_gate", "feed_forward.w1"},
                                  {"ffn_up", "feed_forward.w3"},
                                  {"ffn_down", "feed_forward.w2"},
                                  {"ffn_gate_inp", "feed_forward.gate"},
                                  {"ffn_gate_exps", "feed_forward.experts.gate_proj"},
                                  {"ffn_up_exps", "feed_forward.experts.up_proj"},
                                  {"ffn_down_exps", "feed_forward.experts.down_proj"}},
                     .outside = {{"token_embd_norm", "embedding_norm"}},
                     .whole = {{"exp_probs_b.bias", "feed_forward.expert_bias"}}});
}

const GgufNaming* naming_of(const std::string& model_type) {
  static const GgufNaming kInterleaved = like_llama({.interleaves_heads = true});
  static const std::map<std::string_view, GgufNaming> kNamings{
      {"gemma3_text", gemma_naming()},
      {"gemma4_text", gemma_naming()},
      {"gpt2", gpt_naming()},
      {"gpt_bigcode", gpt_naming()},
      {"gpt_oss",
       like_llama({.in_layer = {{"post_attention_norm", "post_attention_layernorm"}, {"ffn_gate_inp", "mlp.router"}},
                   .whole = {{"attn_sinks.weight", "self_attn.sinks"}}})},
      {"granite", kInterleaved},
      {"lfm2", lfm2_naming()},
      {"lfm2_moe", lfm2_naming()},
      {"llama", kInterleaved},
      {"ministral3", kInterleaved},
      {"phi3", like_llama({.in_layer = {{"ffn_up", "mlp.gate_up_proj"}},
                           .outside = {{"rope_factors_long", "rope_factors_long"},
                                       {"rope_factors_short", "rope_factors_short"}}})},
      {"qwen2", like_llama({})},
      {"qwen3", like_llama({})},
      {"qwen3_5_moe_text", qwen3_5_naming()},
      {"qwen3_5_text", qwen3_5_naming()},
      {"qwen3_moe", like_llama({})},
      {"smollm3", kInterleaved}};
  const auto found = kNamings.find(model_type);
  return found == kNamings.end() ? nullptr : &found->second;
}

// A tensor's name, less "blk.N." if it is in a layer.
struct GgufPlace {
  explicit GgufPlace(std::string_view stored) : name(stored) {
    constexpr std::string_view kLayer = "blk.";
    if (!stored.starts_with(kLayer)) return;
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(stored.begin() + kLayer.size(), stored.end(), number);
    if (error != std::errc() || end == stored.end() || *end != '.') return;
    layer = number;
    name = {end + 1, stored.end()};
  }

  std::optional<std::uint64_t> layer;
  std::string_view name;
};

std::optional<std::string> transformers_name(const GgufPlace& place, const GgufNaming& naming) {
  const std::string prefix = place.layer ? fmt::format("{}{}.", naming.layer_prefix, *place.layer) : "";
  if (const auto whole = naming.whole.find(place.name); place.layer && whole != naming.whole.end())
    return prefix + std::string(whole->second);
  const std::size_t dot = place.name.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  const std::string_view stem = place.name.substr(0, dot);
  const std::string_view suffix = place.name.substr(dot);
  const GgufNames& names = place.layer ? naming.in_layer : naming.outside;
  const auto found = names.find(stem);
  const bool is_bias = suffix == ".bias" && (place.layer || stem == "output_norm");
  if (found == names.end() || !(suffix == ".weight" || is_bias)) return std::nullopt;
  return fmt::format("{}{}{}", prefix, found->second, suffix);
}

}  // namespace

TensorInfos tensors_of_gguf(const GgufHeader& part, const Config& config) {
  const std::string model_type = config.text("model_type").value_or("");
  const GgufNaming* naming = naming_of(model_type);
  if (naming == nullptr) return part.tensors();
  const std::uint64_t layers = config.find(Field::layers).value_or(0);
  const std::uint64_t heads = std::max<std::uint64_t>(1, config.find(Field::query_heads).value_or(1));
  const std::uint64_t head_size =
      config.find(Field::head_size).value_or(config.find(Field::hidden_size).value_or(0) / heads);
  TensorInfos tensors;
  for (const auto& [stored_name, stored] : part.tensors()) {
    const GgufPlace place(stored_name);
    // Layers that predict further tokens follow the model's own.
    if (place.layer >= layers && *place.layer - layers < config.count("mtp_num_hidden_layers").value_or(0)) continue;
    const std::optional<std::string> name = transformers_name(place, *naming);
    if (!name) reject("{} holds {:?}, which has no place in a {} model", part.origin(), stored_name, model_type);
    const auto [entry, is_new] = tensors.emplace(*name, stored);
    if (!is_new) reject("{} holds a second tensor {}", part.origin(), *name);
    TensorInfo& info = entry->second;
    info.transposed = model_type == "gpt2" && place.layer && info.shape.size() == 2;
    if (!naming->interleaves_heads) continue;
    const bool has_queries = place.name.starts_with("attn_q.") || place.name.starts_with("attn_qkv.");
    const bool has_keys = place.name.starts_with("attn_k.") || place.name.starts_with("attn_qkv.");
    info.interleaved_heads = (has_queries ? heads : 0) + (has_keys ? config.find(Field::kv_heads).value_or(heads) : 0);
    info.interleaved_head_size = static_cast<int>(head_size);
  }
  return tensors;
}

}  // namespace quire::execution
