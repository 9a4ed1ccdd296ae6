#pragma once

#include <optional>
#include <variant>

#include "models/layers/linears.h"

// The parts of a pre-norm transformer layer. Backends fuse a norm into the linear layer after it, and an activation, a
// gate or a residual sum into the one before it, so those are found in the LinearSpecs.
namespace quire::models {

struct TransformerShape {
  int layers;
  int width;
  int query_heads;
  int kv_heads;
  int head_size;
  int ffn_width;
};

struct SelfAttention {
  LinearId qkv_proj;  // the input's norm, then Q, K and V side by side
  LinearId o_proj;    // adds to the residual stream
  float scale;
  int cache_layer;  // its place in a KV block, counted among the attention layers
  std::optional<accel::Norm> q_norm;
  std::optional<accel::Norm> k_norm;
  std::optional<int> rope;  // indexes Decoder::rope_frequencies
};

// Attends to an encoder's K and V, which lie in the sequence's cross blocks.
struct CrossAttention {
  LinearId q_proj;  // with the input's norm
  LinearId o_proj;  // adds to the residual stream
  float scale;
  int cache_layer;
  int keys;  // the encoder's positions
};

struct Mlp {
  LinearId ffn_up;    // the input's norm, the projection, and the activation or gate
  LinearId ffn_down;  // adds to the residual stream
};

// A mixer carries information between positions, and a feed-forward works on each position alone. Each alternative has
// its overload of DecoderPass::forward.
using Mixer = std::variant<SelfAttention>;
using FeedForward = std::variant<Mlp>;

struct DecoderLayer {
  Mixer mixer;
  std::optional<CrossAttention> cross_attention;
  FeedForward feed_forward;
};

}  // namespace quire::models
