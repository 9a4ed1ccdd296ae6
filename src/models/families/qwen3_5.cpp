// Qwen3.5 and later: three layers of gated DeltaNet to one of gated attention, with dense or expert feed-forwards.

#include <cmath>

#include "base/error.h"
#include "models/families/parts/expert_weights.h"

namespace quire::models {
namespace {

using execution::Field;

DeltaNet read_delta_net(DecoderBuilder& builder) {
  const execution::Config& config = builder.config;
  Checkpoint& checkpoint = builder.checkpoint;
  DeltaNet net{.key_heads = read_size(config, Field::kv_heads, "linear_num_key_heads", 16),
               .value_heads = read_size(config, Field::kv_heads, "linear_num_value_heads", 32),
               .key_size = read_size(config, Field::head_size, "linear_key_head_dim", 128),
               .value_size = read_size(config, Field::head_size, "linear_value_head_dim", 128),
               .tiled = is_from_gguf(config),
               .taps = read_count(config, "linear_conv_kernel_dim", 4)};
  if (net.value_heads % net.key_heads != 0)
    reject("{}: {} value heads cannot share {} key heads", config.origin(), net.value_heads, net.key_heads);
  if (builder.activation != accel::Activation::silu) reject("{}: DeltaNet needs silu as hidden_act", config.origin());

  LinearSpecs& linears = builder.model.linears;
  const accel::Norm norm = builder.norm("input_layernorm");
  const std::string at = "linear_attn.";
  net.in_proj =
      linears.add({.norm = norm,
                   .parts = builder.projections(at + "in_proj_qkv_z", {{at + "in_proj_qkv", net.conv_width()},
                                                                       {at + "in_proj_z", net.mixed_width()}})});
  net.rates_proj = linears.add({.norm = norm,
                                .parts = builder.projections(at + "in_proj_b_a", {{at + "in_proj_b", net.value_heads},
                                                                                  {at + "in_proj_a", net.value_heads}}),
                                .keeps_floats = true});
  net.out_proj = linears.add(
      {.parts = {builder.projection(at + "out_proj", builder.shape().width, net.mixed_width())}, .residual = true});
  net.conv_weights = builder.convolution_weights(at + "conv1d", net.conv_width(), net.taps);
  net.step_biases = checkpoint.vector(builder.in_layer(at + "dt_bias"), net.value_heads);
  net.log_decays = checkpoint.vector(builder.in_layer(at + "A_log"), net.value_heads);
  // The converter has done this already.
  if (!is_from_gguf(config)) {
    for (float& log_decay : net.log_decays) log_decay = -std::exp(log_decay);
  }
  // This one norm has a plain gain.
  net.output_norm = checkpoint.rms_norm(builder.in_layer(at + "norm"), net.value_size, builder.epsilon);
  net.state_offset = builder.add_state(net.state_floats());
  return net;
}

FeedForward read_qwen3_5_experts(DecoderBuilder& builder) {
  const ExpertsShape shape = read_experts_shape(builder, {.experts = 256, .chosen = 8, .width = 512});
  const int width = builder.shape().width;
  const accel::Norm norm = builder.norm("post_attention_layernorm");
  const accel::Projection router = builder.projection("mlp.gate", shape.experts, width);
  const accel::Projection shared_gate{
      .weight = builder.checkpoint.row(builder.in_layer("mlp.shared_expert_gate.weight"), width)};
  MixtureOfExperts mixture = add_experts(builder, shape, {.norm = norm, .parts = {router, shared_gate}}, norm,
                                         stored_experts(builder, "mlp.experts.", shape), builder.activation);
  mixture.shared =
      builder.mlp({.width = read_size(builder.config, Field::ffn_width, "shared_expert_intermediate_size", 512),
                   .residual = false,
                   .prefix = "mlp.shared_expert."});
  mixture.shared_is_gated = true;
  return mixture;
}

FamilyDefaults qwen3_5_defaults(int layers, int width, int kv_heads) {
  return {.layers = layers,
          .width = width,
          .query_heads = 16,
          .kv_heads = kv_heads,
          .head_size = 256,
          .ffn_width = 12288,
          .vocabulary = 248320,
          .context = 32768,
          .gain_offset = 1};
}

Blueprint describe_qwen3_5_layers(DecoderBuilder builder, bool has_experts) {
  const execution::Config& config = builder.config;
  const bool biased = config.flag("attention_bias").value_or(false);
  // A GGUF file has one name for the fused Q, K and V of both types of layer.
  const AttentionOptions attention{.qkv_bias = biased,
                                   .output_bias = biased,
                                   .head_norms = true,
                                   .gated = true,
                                   .fused_name = "linear_attn.in_proj_qkv"};
  const int interval = read_count(config, "full_attention_interval", 4);
  const auto is_between = [&](int layer) { return (layer + 1) % interval != 0; };
  // For text, the three axes of its multimodal embedding all count the same positions.
  builder.add_rope({.fraction = 0.25});
  for (const bool is_linear : read_layer_types(config, builder.shape().layers, "linear_attention", is_between)) {
    Mixer mixer = is_linear ? Mixer(read_delta_net(builder)) : Mixer(builder.attention(attention));
    builder.add_layer(
        {.mixer = std::move(mixer), .feed_forward = has_experts ? read_qwen3_5_experts(builder) : builder.mlp()});
  }
  return std::move(builder).finish();
}

}  // namespace

Blueprint describe_qwen3_5(const execution::Config& config, Checkpoint& checkpoint) {
  return describe_qwen3_5_layers({config, checkpoint, qwen3_5_defaults(32, 4096, 4)}, /*has_experts=*/false);
}

Blueprint describe_qwen3_5_moe(const execution::Config& config, Checkpoint& checkpoint) {
  return describe_qwen3_5_layers({config, checkpoint, qwen3_5_defaults(40, 2048, 2)}, /*has_experts=*/true);
}

}  // namespace quire::models
