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
  // What transformers assumes for a field that the config leaves out. These values are Qwen2's.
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

TransformerShape read_llama_shape(const execution::Config& config, const LlamaVariant& variant) {
  const int width = read_size(config, Field::hidden_size, 4096);
  const int heads = read_size(config, Field::query_heads, 32);
  const bool sized = variant.head_size || config.find(Field::head_size);
  const TransformerShape shape{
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
  constexpr int kQwenDefaultWindow = 4096;
  const bool has_default = !variant.use_sliding_window && !config.json().contains("sliding_window");
  const int fallback = has_default ? kQwenDefaultWindow : context;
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

// `at` is the prefix of the layer's tensors.
SelfAttention read_llama_attention(Checkpoint& checkpoint, LanguageModelSpec& model, const LlamaVariant& variant,
                                   const std::string& at, float epsilon) {
  const TransformerShape& shape = model.decoder.shape;
  const int width = shape.width;
  const int query_width = shape.query_heads * shape.head_size;
  const int kv_width = shape.kv_heads * shape.head_size;
  accel::LinearSpec qkv{.norm = checkpoint.rms_norm(at + "input_layernorm", width, epsilon)};
  qkv.parts.push_back(checkpoint.projection(at + "self_attn.q_proj", query_width, width, variant.qkv_bias));
  qkv.parts.push_back(checkpoint.projection(at + "self_attn.k_proj", kv_width, width, variant.qkv_bias));
  qkv.parts.push_back(checkpoint.projection(at + "self_attn.v_proj", kv_width, width, variant.qkv_bias));

  SelfAttention attention{
      .qkv_proj = model.linears.add(std::move(qkv)), .scale = usual_attention_scale(shape), .rope = 0};
  if (variant.head_norms) {
    attention.q_norm = checkpoint.rms_norm(at + "self_attn.q_norm", shape.head_size, epsilon);
    attention.k_norm = checkpoint.rms_norm(at + "self_attn.k_norm", shape.head_size, epsilon);
  }
  const accel::Projection output =
      checkpoint.projection(at + "self_attn.o_proj", width, query_width, variant.output_bias);
  attention.o_proj = model.linears.add({.parts = {output}, .residual = true});
  return attention;
}

Mlp read_gated_mlp(Checkpoint& checkpoint, LanguageModelSpec& model, const LlamaVariant& variant, const std::string& at,
                   float epsilon, accel::Activation activation) {
  const int width = model.decoder.shape.width;
  const int ffn_width = model.decoder.shape.ffn_width;
  accel::LinearSpec up{.norm = checkpoint.rms_norm(at + "post_attention_layernorm", width, epsilon),
                       .activation = activation,
                       .gated = true};
  up.parts.push_back(checkpoint.projection(at + "mlp.gate_proj", ffn_width, width, variant.mlp_bias));
  up.parts.push_back(checkpoint.projection(at + "mlp.up_proj", ffn_width, width, variant.mlp_bias));
  const accel::Projection down = checkpoint.projection(at + "mlp.down_proj", width, ffn_width, variant.mlp_bias);
  Mlp mlp{};
  mlp.ffn_up = model.linears.add(std::move(up));
  mlp.ffn_down = model.linears.add({.parts = {down}, .residual = true});
  return mlp;
}

LanguageModelSpec describe_variant(const execution::Config& config, Checkpoint& checkpoint,
                                   const LlamaVariant& variant) {
  const TransformerShape shape = read_llama_shape(config, variant);
  const int context = read_size(config, Field::context, variant.context);
  refuse_sliding_layers(config, variant, shape.layers, context);
  const float epsilon = read_positive(config, "rms_norm_eps", 1e-6);
  const accel::Activation activation = read_activation(config, "hidden_act", "silu");

  LanguageModelSpec model{.decoder = {.shape = shape, .context = context}};
  model.decoder.rope_frequencies.push_back(rotary_frequencies(config, checkpoint, shape.head_size));
  read_embeddings(model, checkpoint, "embed_tokens.weight", "lm_head.weight",
                  read_size(config, Field::vocabulary, variant.vocabulary),
                  config.flag("tie_word_embeddings").value_or(false));
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string at = fmt::format("layers.{}.", layer);
    SelfAttention attention = read_llama_attention(checkpoint, model, variant, at, epsilon);
    attention.cache_layer = layer;
    const Mlp mlp = read_gated_mlp(checkpoint, model, variant, at, epsilon, activation);
    model.decoder.layers.push_back({.mixer = std::move(attention), .feed_forward = mlp});
  }
  model.decoder.final_norm = checkpoint.rms_norm("norm", shape.width, epsilon);
  return model;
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
