// Llama and SmolLM2, with Qwen2 (biased Q, K and V) and Qwen3 (normalised Q and K).

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/families/family.h"
#include "models/families/rotary.h"

namespace quire::models {
namespace {

using execution::Field;

struct LlamaVariant {
  // Defaults.
  int vocabulary = 151936;
  int ffn_width = 22016;
  int context = 32768;
  std::optional<int> head_size;
  bool use_sliding_window = false;
  int max_window_layers = 28;

  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
};

Shape read_llama_shape(const execution::Config& config, const LlamaVariant& variant) {
  const int width = read_size(config, Field::hidden_size, 4096);
  const int heads = read_size(config, Field::query_heads, 32);
  const bool sized = variant.head_size || config.find(Field::head_size);
  const Shape shape{
      .layers = read_size(config, Field::layers, 32),
      .width = width,
      .query_heads = heads,
      .kv_heads = read_size(config, Field::kv_heads, heads),
      .head_size = read_size(config, Field::head_size,
                             sized ? variant.head_size.value_or(0) : divided_head_size(config, width, heads)),
      .ffn_width = read_size(config, Field::ffn_width, variant.ffn_width)};
  check_heads(config, shape);
  return shape;
}

// A window that is null, or as long as the context, hides nothing.
bool window_binds(const execution::Config& config, const LlamaVariant& variant, int context) {
  if (!config.flag("use_sliding_window").value_or(variant.use_sliding_window)) return false;
  const int fallback = variant.use_sliding_window || config.json().contains("sliding_window") ? context : 4096;
  return config.integer("sliding_window").value_or(fallback) < context;
}

void refuse_sliding_layers(const execution::Config& config, const LlamaVariant& variant, int layers, int context) {
  bool slides = window_binds(config, variant, context) &&
                config.integer("max_window_layers").value_or(variant.max_window_layers) < layers;
  if (config.has("layer_types")) {
    slides = false;
    for (const nlohmann::json& type : config.json().at("layer_types")) slides = slides || type != "full_attention";
  }
  if (slides) {
    reject(
        "{}: a sliding_window shorter than the context, and layer_types other than full_attention, are not supported",
        config.origin());
  }
}

Blueprint describe_variant(const execution::Config& config, Checkpoint& checkpoint, const LlamaVariant& variant) {
  const Shape shape = read_llama_shape(config, variant);
  const int context = read_size(config, Field::context, variant.context);
  refuse_sliding_layers(config, variant, shape.layers, context);
  const int width = shape.width;
  const int query_width = shape.query_heads * shape.head_size;
  const int kv_width = shape.kv_heads * shape.head_size;
  const float epsilon = read_positive(config, "rms_norm_eps", 1e-6);

  Blueprint blueprint{.decoder = {.shape = shape, .context = context}};
  DecoderSpec& decoder = blueprint.decoder;
  decoder.frequencies = rotary_frequencies(config, shape.head_size);
  read_vocabulary(blueprint, checkpoint, "embed_tokens.weight", "lm_head.weight",
                  read_size(config, Field::vocabulary, variant.vocabulary),
                  config.flag("tie_word_embeddings").value_or(false));
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string at = fmt::format("layers.{}.", layer);
    LayerSpec& spec = decoder.layers.emplace_back();
    spec.qkv.norm = checkpoint.rms_norm(at + "input_layernorm", width, epsilon);
    spec.qkv.parts = {checkpoint.projection(at + "self_attn.q_proj", query_width, width, variant.qkv_bias),
                      checkpoint.projection(at + "self_attn.k_proj", kv_width, width, variant.qkv_bias),
                      checkpoint.projection(at + "self_attn.v_proj", kv_width, width, variant.qkv_bias)};
    if (variant.head_norms) {
      spec.query_norm = checkpoint.rms_norm(at + "self_attn.q_norm", shape.head_size, epsilon);
      spec.key_norm = checkpoint.rms_norm(at + "self_attn.k_norm", shape.head_size, epsilon);
    }
    spec.attention_scale = usual_attention_scale(shape);
    spec.attention_output.parts = {
        checkpoint.projection(at + "self_attn.o_proj", width, query_width, variant.output_bias)};
    spec.attention_output.residual = true;
    spec.ffn_up.norm = checkpoint.rms_norm(at + "post_attention_layernorm", width, epsilon);
    spec.ffn_up.parts = {checkpoint.projection(at + "mlp.gate_proj", shape.ffn_width, width, variant.mlp_bias),
                         checkpoint.projection(at + "mlp.up_proj", shape.ffn_width, width, variant.mlp_bias)};
    spec.ffn_up.activation = read_activation(config, "hidden_act", "silu");
    spec.ffn_up.gated = true;
    spec.ffn_down.parts = {checkpoint.projection(at + "mlp.down_proj", width, shape.ffn_width, variant.mlp_bias)};
    spec.ffn_down.residual = true;
  }
  decoder.final_norm = checkpoint.rms_norm("norm", width, epsilon);
  return blueprint;
}

}  // namespace

Blueprint describe_llama(const execution::Config& config, Checkpoint& checkpoint) {
  const bool biased = config.flag("attention_bias").value_or(false);
  return describe_variant(config, checkpoint,
                          {.vocabulary = 32000,
                           .ffn_width = 11008,
                           .context = 2048,
                           .use_sliding_window = true,
                           .max_window_layers = 0,
                           .qkv_bias = biased,
                           .output_bias = biased,
                           .mlp_bias = config.flag("mlp_bias").value_or(false)});
}

Blueprint describe_qwen2(const execution::Config& config, Checkpoint& checkpoint) {
  return describe_variant(config, checkpoint, {.qkv_bias = true});
}

Blueprint describe_qwen3(const execution::Config& config, Checkpoint& checkpoint) {
  const bool biased = config.flag("attention_bias").value_or(false);
  return describe_variant(config, checkpoint,
                          {.head_size = 128, .qkv_bias = biased, .output_bias = biased, .head_norms = true});
}

}  // namespace quire::models
