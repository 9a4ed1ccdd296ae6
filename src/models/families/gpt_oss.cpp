// gpt-oss: attention sinks, a window in every other layer, biases throughout, and experts in MXFP4.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/families/parts/expert_weights.h"
#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

// In safetensors, an expert's gate and up rows alternate, and unquantised matrices are stored transposed.
ExpertReader published_experts(DecoderBuilder& builder, const ExpertsShape& shape) {
  Checkpoint& checkpoint = builder.checkpoint;
  const std::string at = builder.in_layer("mlp.experts.");
  const bool is_quantized = checkpoint.stores(at + "down_proj_blocks") ||
                            (builder.config.has("quantization_config") && !checkpoint.stores(at + "down_proj"));
  const auto reader_of = [&](const std::string& name, int rows, int columns) {
    const accel::Projection biases{.bias = checkpoint.values(name + "_bias", {shape.experts, rows})};
    return [=, &checkpoint, count = shape.experts](int expert) {
      accel::Projection projection = slice_outputs(biases, expert * rows, rows);
      projection.weight = is_quantized
                              ? slice_rows(checkpoint.mxfp4_stack(name, count, rows, columns), expert * rows, rows)
                              : checkpoint.transposed_in_stack(name, count, expert, rows, columns);
      return projection;
    };
  };
  const int width = builder.shape().width;
  return [gate_up = reader_of(at + "gate_up_proj", 2 * shape.width, width),
          down = reader_of(at + "down_proj", width, shape.width), inner = shape.width](int expert) {
    const accel::Projection both = gate_up(expert);
    return ExpertWeights{.gate = select_outputs(both, inner, [](int row) { return 2 * row; }),
                         .up = select_outputs(both, inner, [](int row) { return 2 * row + 1; }),
                         .down = down(expert)};
  };
}

}  // namespace

Blueprint describe_gpt_oss(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder(config, checkpoint,
                         {.layers = 36,
                          .width = 2880,
                          .query_heads = 64,
                          .kv_heads = 8,
                          .head_size = 64,
                          .ffn_width = 2880,
                          .vocabulary = 201088,
                          .context = 131072,
                          .epsilon = 1e-5});
  if (read_positive(config, "swiglu_limit", accel::kSwigluLimit) != accel::kSwigluLimit ||
      read_positive(config, "swiglu_alpha", accel::kSwigluAlpha) != accel::kSwigluAlpha) {
    reject("{}: swiglu_limit must be {} and swiglu_alpha {}", config.origin(), accel::kSwigluLimit,
           accel::kSwigluAlpha);
  }
  execution::Config settings = rope_settings(config);
  if (settings.json().empty()) {
    settings = {
        {{"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {"original_max_position_embeddings", 4096}},
        config.origin()};
  }
  builder.model.decoder.ropes.push_back(
      read_rope(config, settings, checkpoint, builder.shape().head_size, {.theta = 150000}));

  const ExpertsShape shape =
      read_experts_shape(builder, {.experts = 128, .chosen = 4, .width = builder.shape().ffn_width});
  const int window = read_window(config, builder.context(), 128);
  const bool biased = config.flag("attention_bias").value_or(true);
  const auto is_even = [](int layer) { return layer % 2 == 0; };
  for (const bool slides : read_layer_types(config, builder.shape().layers, "sliding_attention", is_even)) {
    SelfAttention attention =
        builder.attention({.window = slides ? window : 0, .qkv_bias = biased, .output_bias = biased});
    attention.sinks = checkpoint.vector(builder.in_layer("self_attn.sinks"), builder.shape().query_heads);
    const accel::Norm norm = builder.norm("post_attention_layernorm");
    const accel::Projection router =
        builder.projection("mlp.router", shape.experts, builder.shape().width, /*biased=*/true);
    const ExpertReader experts =
        is_from_gguf(config) ? stored_experts(builder, "mlp.experts.", shape) : published_experts(builder, shape);
    builder.add_layer({.mixer = std::move(attention),
                       .feed_forward = add_experts(builder, shape, {.norm = norm, .parts = {router}}, norm, experts,
                                                   accel::Activation::clamped_swiglu)});
  }
  return std::move(builder).finish();
}

}  // namespace quire::models
