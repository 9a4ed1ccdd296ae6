#pragma once

#include <optional>
#include <variant>

#include "models/layers/delta_net.h"
#include "models/layers/experts.h"
#include "models/layers/linears.h"
#include "models/layers/mlp.h"
#include "models/layers/short_conv.h"

// The parts of a pre-norm transformer layer. Backends fuse a norm into the linear layer after it, and an activation, a
// gate or a residual sum into the one before it, so those are found in the LinearSpecs.
namespace quire::models {

struct TransformerShape {
  int layers;
  int width;
  int query_heads;
  int kv_heads;  // this and the next are of the layers that attend to the whole sequence
  int head_size;
  int ffn_width;  // of the widest Mlp
};

struct SelfAttention {
  LinearId qkv_proj;  // the input's norm, then any gate, Q, K and V side by side
  LinearId o_proj;
  float scale;
  int cache_layer;  // its place in a KV block, counted among the layers that store K and V there
  std::optional<accel::Norm> q_norm;
  std::optional<accel::Norm> k_norm;
  std::optional<accel::Norm> v_norm;
  std::optional<int> rope;  // indexes Decoder::ropes
  bool windowed = false;
  // As in accel::AttentionSpec.
  accel::AttentionInput input = accel::AttentionInput::qkv;
  bool gated = false;
  std::vector<float> sinks;  // [query heads], or empty
};

// Attends to an encoder's K and V, which lie in the sequence's cross blocks.
struct CrossAttention {
  LinearId q_proj;  // with the input's norm
  LinearId o_proj;  // adds to the residual stream
  float scale;
  int cache_layer;
  int keys;  // the encoder's positions
};

// Lets the layer's share of Decoder::per_layer_embedding into the residual stream.
struct PerLayerInput {
  LinearId gate;  // with its activation
  LinearId projection;
  accel::Norm post_norm;
};

// A mixer carries information between positions, and a feed-forward works on each position alone. Each alternative has
// its overload of DecoderPass::forward.
using Mixer = std::variant<SelfAttention, DeltaNet, ShortConv>;
using FeedForward = std::variant<Mlp, MixtureOfExperts>;

struct DecoderLayer {
  Mixer mixer;
  std::optional<CrossAttention> cross_attention;
  FeedForward feed_forward;
  // With one of these, the part's result is normalised before it joins the residual stream. Without, the part's last
  // linear layer adds to the stream itself.
  std::optional<accel::Norm> post_mixer_norm;
  std::optional<accel::Norm> post_feed_forward_norm;
  std::optional<PerLayerInput> per_layer_input;
  float output_scale = 1;  // of the whole stream
};

}  // namespace quire::models
