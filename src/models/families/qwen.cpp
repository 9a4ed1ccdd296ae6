// Qwen2 (biased Q, K and V), Qwen3 (normalised Q and K), and Qwen3's mixture of experts.

#include <algorithm>

#include "models/families/parts/expert_weights.h"

namespace quire::models {
namespace {

constexpr FamilyDefaults kQwenDefaults{.ffn_width = 22016, .vocabulary = 151936, .context = 32768};

// [layer]: its window, or 0. `first_windowed` is for a config that does not say.
std::vector<int> read_qwen_windows(const DecoderBuilder& builder, int first_windowed) {
  const execution::Config& config = builder.config;
  const int window =
      config.flag("use_sliding_window").value_or(false) ? read_window(config, builder.context(), 4096) : 0;
  const auto is_late = [&](int layer) { return layer >= first_windowed; };
  std::vector<int> windows;
  for (const bool slides : read_layer_types(config, builder.shape().layers, "sliding_attention", is_late))
    windows.push_back(slides ? window : 0);
  return windows;
}

Blueprint describe_dense_qwen(DecoderBuilder builder, AttentionOptions attention) {
  builder.add_rope();
  const std::int64_t first_windowed = builder.config.integer("max_window_layers").value_or(28);
  for (const int window :
       read_qwen_windows(builder, static_cast<int>(std::min<std::int64_t>(first_windowed, builder.shape().layers)))) {
    attention.window = window;
    builder.add_usual_layer(attention);
  }
  return std::move(builder).finish();
}

AttentionOptions qwen3_attention(const execution::Config& config) {
  const bool biased = config.flag("attention_bias").value_or(false);
  return {.qkv_bias = biased, .output_bias = biased, .head_norms = true};
}

}  // namespace

Blueprint describe_qwen2(const execution::Config& config, Checkpoint& checkpoint) {
  return describe_dense_qwen({config, checkpoint, kQwenDefaults}, {.qkv_bias = true});
}

Blueprint describe_qwen3(const execution::Config& config, Checkpoint& checkpoint) {
  FamilyDefaults defaults = kQwenDefaults;
  defaults.head_size = 128;
  return describe_dense_qwen({config, checkpoint, defaults}, qwen3_attention(config));
}

Blueprint describe_qwen3_moe(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(
      config, checkpoint,
      {.layers = 24, .width = 2048, .kv_heads = 4, .ffn_width = 6144, .vocabulary = 151936, .context = 32768});
  const ExpertsShape shape = read_experts_shape(builder, {.experts = 128, .chosen = 8, .width = 768});
  const std::vector<std::int64_t> dense_layers = config.integers("mlp_only_layers");
  const int sparse_step = read_count(config, "decoder_sparse_step", 1);
  const std::vector<int> windows = read_qwen_windows(builder, 0);
  AttentionOptions attention = qwen3_attention(config);
  builder.add_rope();
  for (int layer = 0; layer < builder.shape().layers; ++layer) {
    attention.window = windows[layer];
    if (std::ranges::count(dense_layers, layer) > 0 || (layer + 1) % sparse_step != 0) {
      builder.add_usual_layer(attention);
      continue;
    }
    SelfAttention mixer = builder.attention(attention);
    const accel::Norm norm = builder.norm("post_attention_layernorm");
    const accel::Projection router = builder.projection("mlp.gate", shape.experts, builder.shape().width);
    MixtureOfExperts mixture = add_experts(builder, shape, {.norm = norm, .parts = {router}}, norm,
                                           stored_experts(builder, "mlp.experts.", shape), builder.activation);
    mixture.routing.renormalises = config.flag("norm_topk_prob").value_or(false);
    builder.add_layer({.mixer = std::move(mixer), .feed_forward = std::move(mixture)});
  }
  return std::move(builder).finish();
}

}  // namespace quire::models
