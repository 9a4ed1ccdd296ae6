// Gemma 4 in all its sizes. Beyond Gemma 3, it may have an embedding for each layer, layers that share an earlier
// one's K and V, and experts beside each MLP.

#include <fmt/format.h>

#include "execution/language_config.h"
#include "models/families/parts/expert_weights.h"
#include "models/families/parts/gemma.h"

namespace quire::models {
namespace {

using execution::Field;

AttentionOptions gemma4_attention(const DecoderBuilder& builder, int layer, bool slides, bool shares) {
  const execution::Config& config = builder.config;
  const bool values_are_keys = !slides && config.flag("attention_k_eq_v").value_or(false);
  int kv_heads = builder.shape().kv_heads;
  int head_size = builder.shape().head_size;
  if (const std::optional<execution::Config> own = execution::overrides_of_layer(config, layer)) {
    kv_heads = read_size(*own, Field::kv_heads, kv_heads);
    head_size = read_size(*own, Field::head_size, head_size);
  } else if (!slides && !config.json().contains("per_layer_config")) {
    if (values_are_keys) kv_heads = read_size(config, Field::kv_heads, "num_global_key_value_heads", kv_heads);
    head_size = read_size(config, Field::head_size, "global_head_dim", 512);
  }
  const bool biased = config.flag("attention_bias").value_or(false);
  using enum accel::AttentionInput;
  return {.rope = slides ? kGemmaLocalRope : kGemmaGlobalRope,
          .window = slides ? read_size(config, Field::context, "sliding_window", 512) : 0,
          .kv_heads = kv_heads,
          .head_size = head_size,
          .scale = 1,
          .qkv_bias = biased,
          .output_bias = biased,
          .head_norms = true,
          .input = shares            ? q
                   : values_are_keys ? qk
                                     : qkv,
          .residual = false};
}

void read_gemma4_rope(DecoderBuilder& builder, bool slides, int head_size) {
  const execution::Config& config = builder.config;
  nlohmann::json defaults{{"rope_theta", slides ? 1e4 : 1e6}};
  if (!slides && !config.has("rope_parameters"))
    defaults.update({{"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}});
  const execution::Config settings =
      gemma_rope_settings(config, slides ? "sliding_attention" : "full_attention", defaults);
  const bool is_proportional = settings.text("rope_type") == "proportional";
  builder.model.decoder.ropes[slides ? kGemmaLocalRope : kGemmaGlobalRope] =
      read_rope(config, settings, builder.checkpoint, head_size,
                {.fraction = is_proportional ? std::optional(1.) : std::nullopt, .has_stored_factors = !slides});
}

MixtureOfExperts read_gemma4_experts(DecoderBuilder& builder, Mlp dense) {
  const ExpertsShape shape = read_experts_shape(builder, {.experts = 128, .chosen = 8, .width = 704});
  const int width = builder.shape().width;
  accel::LinearSpec router{.norm = builder.gainless_norm(0),
                           .parts = {builder.projection("router.proj", shape.experts, width)}};
  router.norm->gain = builder.checkpoint.vector(builder.in_layer("router.scale"), width);
  for (float& gain : router.norm->gain) gain /= std::sqrt(static_cast<float>(width));
  MixtureOfExperts mixture = add_experts(builder, shape, std::move(router), builder.norm("pre_feedforward_layernorm_2"),
                                         stored_experts(builder, "experts.", shape), builder.activation);
  mixture.routing.weight_scales = builder.checkpoint.vector(builder.in_layer("router.per_expert_scale"), shape.experts);
  mixture.routed_post_norm = builder.norm("post_feedforward_layernorm_2");
  mixture.shared = dense;
  mixture.shared_post_norm = builder.norm("post_feedforward_layernorm_1");
  return mixture;
}

PerLayerEmbedding read_per_layer_embedding(DecoderBuilder& builder, int size) {
  Checkpoint& checkpoint = builder.checkpoint;
  const int width = builder.shape().width;
  const int columns = builder.shape().layers * size;
  const int vocabulary = read_size(builder.config, Field::vocabulary, "vocab_size_per_layer_input", 262144);
  if (vocabulary < builder.model.lm_head.rows)
    reject("{}: vocab_size_per_layer_input is less than vocab_size", builder.config.origin());
  const accel::Projection projection =
      checkpoint.projection("per_layer_model_projection", columns, width, /*biased=*/false);
  // Dividing the norm's input by the root of the width is the same as multiplying its epsilon by the width.
  return {.size = size,
          .table = checkpoint.table("embed_tokens_per_layer.weight", vocabulary, columns),
          .projection = builder.model.linears.add({.parts = {projection}, .sensitive = true}),
          .norm = checkpoint.rms_norm("per_layer_projection_norm", size, builder.epsilon * static_cast<float>(width))};
}

// The gate reads the residual stream as it is, outliers and all. Both layers are too small to save much at int4.
PerLayerInput read_per_layer_input(DecoderBuilder& builder, int size) {
  LinearSpecs& linears = builder.model.linears;
  const int width = builder.shape().width;
  return {.gate = linears.add({.parts = {builder.projection("per_layer_input_gate", size, width)},
                               .activation = builder.activation,
                               .sensitive = true}),
          .projection =
              linears.add({.parts = {builder.projection("per_layer_projection", width, size)}, .sensitive = true}),
          .post_norm = builder.norm("post_per_layer_input_norm")};
}

}  // namespace

Blueprint describe_gemma4(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder = start_gemma(config, checkpoint, /*layers=*/30, /*vocabulary=*/262144, /*gain_offset=*/0);
  Decoder& decoder = builder.model.decoder;
  const bool is_unified = config.text("model_type").value_or("").starts_with("gemma4_unified");
  const bool has_inputs = !is_unified && config.json().value("hidden_size_per_layer_input", nlohmann::json(1)) > 0;
  const int input_size = has_inputs ? read_count(config, "hidden_size_per_layer_input", 256) : 0;
  if (has_inputs) decoder.per_layer_embedding = read_per_layer_embedding(builder, input_size);

  std::vector<bool> slides = read_gemma_layer_types(builder, 6);
  slides.back() = false;  // whatever the config says, as in transformers
  const std::int64_t shared_layers = config.integer("num_kv_shared_layers").value_or(0);
  decoder.ropes.resize(2);
  for (int index = 0; index < builder.shape().layers; ++index) {
    const bool shares = builder.shape().layers - index <= shared_layers;
    const AttentionOptions options = gemma4_attention(builder, index, slides[index], shares);
    const int head_size = options.head_size.value_or(0);
    SelfAttention attention = builder.attention(options);
    attention.v_norm = builder.gainless_norm(head_size);
    read_gemma4_rope(builder, slides[index], head_size);
    // Layers that share K and V may carry these all the same.
    for (const char* name : {"k_proj", "v_proj", "k_norm"}) {
      if (shares) checkpoint.pass_over(builder.in_layer(fmt::format("self_attn.{}.weight", name)));
    }

    const bool is_wide = shares && config.flag("use_double_wide_mlp").value_or(false);
    const Mlp mlp = builder.mlp({.width = (is_wide ? 2 : 1) * builder.shape().ffn_width,
                                 .residual = false,
                                 .input_norm = "pre_feedforward_layernorm"});
    DecoderLayer layer{.mixer = std::move(attention),
                       .feed_forward = mlp,
                       .post_mixer_norm = builder.norm("post_attention_layernorm"),
                       .post_feed_forward_norm = builder.norm("post_feedforward_layernorm")};
    if (config.flag("enable_moe_block").value_or(false)) layer.feed_forward = read_gemma4_experts(builder, mlp);
    if (has_inputs) layer.per_layer_input = read_per_layer_input(builder, input_size);
    if (checkpoint.stores(builder.in_layer("layer_scalar"))) {
      for (const float scale : checkpoint.vector(builder.in_layer("layer_scalar"), 1)) layer.output_scale = scale;
    }
    builder.add_layer(std::move(layer));
  }
  return std::move(builder).finish();
}

}  // namespace quire::models
