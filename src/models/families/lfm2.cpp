// LFM2 and LFM2.5: gated short convolutions between a few attention layers, with dense or expert feed-forwards.

#include <algorithm>

#include "models/families/parts/expert_weights.h"

namespace quire::models {
namespace {

using execution::Field;

MlpNames lfm2_mlp_names() { return {.gate = "w1", .up = "w3", .down = "w2"}; }

DecoderBuilder start_lfm2(const execution::Config& config, Checkpoint& checkpoint, int width, int ffn_width) {
  DecoderBuilder builder(config, checkpoint,
                         {.width = width,
                          .kv_heads = 8,
                          .ffn_width = ffn_width,
                          .vocabulary = 65536,
                          .context = 128000,
                          .epsilon = 1e-5,
                          .tied = config.flag("tie_embedding").value_or(true),
                          .epsilon_key = "norm_eps"});
  builder.add_rope({.theta = 1e6});
  return builder;
}

ShortConv read_short_conv(DecoderBuilder& builder) {
  const int width = builder.shape().width;
  const bool biased = builder.config.flag("conv_bias").value_or(false);
  LinearSpecs& linears = builder.model.linears;
  ShortConv conv{.width = width, .taps = read_count(builder.config, "conv_L_cache", 3)};
  conv.in_proj = linears.add(
      {.norm = builder.norm("operator_norm"), .parts = {builder.projection("conv.in_proj", 3 * width, width, biased)}});
  conv.out_proj = linears.add({.parts = {builder.projection("conv.out_proj", width, width, biased)}, .residual = true});
  conv.weights = builder.convolution_weights("conv.conv", width, conv.taps);
  if (biased) conv.bias = builder.checkpoint.vector(builder.in_layer("conv.conv.bias"), width);
  conv.state_offset = builder.add_state(conv.state_floats());
  return conv;
}

MixtureOfExperts read_lfm2_experts(DecoderBuilder& builder) {
  const execution::Config& config = builder.config;
  const ExpertsShape shape = read_experts_shape(builder, {.experts = 32, .chosen = 4, .width = 1792});
  const accel::Norm norm = builder.norm("ffn_norm");
  const accel::Projection router = builder.projection("feed_forward.gate", shape.experts, builder.shape().width);
  MixtureOfExperts mixture =
      add_experts(builder, shape, {.norm = norm, .parts = {router}}, norm,
                  stored_experts(builder, "feed_forward.experts.", shape, lfm2_mlp_names()), builder.activation);
  Routing& routing = mixture.routing;
  routing.scores = Routing::Scores::sigmoid;
  routing.renormalises = config.flag("norm_topk_prob").value_or(true);
  routing.weight_scales.assign(shape.experts, read_positive(config, "routed_scaling_factor", 1));
  if (config.flag("use_expert_bias").value_or(true))
    routing.selection_bias = builder.checkpoint.vector(builder.in_layer("feed_forward.expert_bias"), shape.experts);
  return mixture;
}

int lfm2_ffn_width(const DecoderBuilder& builder) {
  const execution::Config& config = builder.config;
  const int given = read_size(config, Field::ffn_width, "block_ff_dim", builder.shape().ffn_width);
  if (!config.flag("block_auto_adjust_ff_dim").value_or(true)) return given;
  const int two_thirds = 2 * given / 3;
  const double scaled = two_thirds * config.number("block_ffn_dim_multiplier").value_or(1);
  // Anything outside these bounds fails to match the tensors.
  const int width = static_cast<int>(std::clamp(scaled, 1., 1e6));
  return round_up(width, read_size(config, Field::ffn_width, "block_multiple_of", 256));
}

Blueprint describe_lfm2_layers(DecoderBuilder builder, int ffn_width, std::int64_t dense_layers) {
  const execution::Config& config = builder.config;
  const std::vector<std::int64_t> attending = config.integers("full_attn_idxs");
  const auto is_unlisted = [&](int layer) {
    return config.has("full_attn_idxs") && std::ranges::count(attending, layer) == 0;
  };
  const std::vector<bool> convolves = read_layer_types(config, builder.shape().layers, "conv", is_unlisted);
  const AttentionOptions attention{
      .head_norms = true, .input_norm = "operator_norm", .output_name = "out_proj", .head_norm_suffix = "_layernorm"};
  const MlpOptions mlp{
      .width = ffn_width, .input_norm = "ffn_norm", .prefix = "feed_forward.", .names = lfm2_mlp_names()};
  for (int layer = 0; layer < builder.shape().layers; ++layer) {
    Mixer mixer = convolves[layer] ? Mixer(read_short_conv(builder)) : Mixer(builder.attention(attention));
    builder.add_layer(
        {.mixer = std::move(mixer),
         .feed_forward = layer < dense_layers ? FeedForward(builder.mlp(mlp)) : read_lfm2_experts(builder)});
  }
  return std::move(builder).finish("embedding_norm");
}

}  // namespace

Blueprint describe_lfm2(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder = start_lfm2(config, checkpoint, /*width=*/2560, /*ffn_width=*/12288);
  const int ffn_width = lfm2_ffn_width(builder);
  const int layers = builder.shape().layers;
  return describe_lfm2_layers(std::move(builder), ffn_width, layers);
}

Blueprint describe_lfm2_moe(const execution::Config& config, Checkpoint& checkpoint) {
  DecoderBuilder builder = start_lfm2(config, checkpoint, /*width=*/2048, /*ffn_width=*/7168);
  const int ffn_width = builder.shape().ffn_width;
  return describe_lfm2_layers(std::move(builder), ffn_width, config.integer("num_dense_layers").value_or(2));
}

}  // namespace quire::models
