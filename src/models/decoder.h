#pragma once

#include <optional>
#include <vector>

#include "execution/cache_shape.h"
#include "models/layers/layer.h"

namespace quire::models {

using accel::Rope;

// What the windowed layers have in common.
struct SlidingWindow {
  int tokens;
  int kv_heads;
  int head_size;

  bool operator==(const SlidingWindow&) const = default;
};

// Queries are multiplied by 1 + strength x ln(1 + the whole periods before their position).
struct QueryGrowth {
  float strength;
  int period;
};

// An input of `size` for each layer: the mean of a token's row of `table` and a projection of its embedding.
struct PerLayerEmbedding {
  int size;
  accel::Matrix table;  // [vocabulary][layers x size]
  LinearId projection;
  accel::Norm norm;  // of each layer's part of the projection
};

// The causal model of every family. DecoderPass runs it.
struct Decoder {
  TransformerShape shape;
  int context;
  std::optional<SlidingWindow> window;
  std::size_t state_floats = 0;  // of all recurrent layers, for one sequence
  accel::Matrix embed_tokens;    // [vocabulary][width]
  float embedding_scale = 1;
  std::optional<accel::Matrix> embed_positions;  // [context][width], unless the embedding is rotary
  std::optional<PerLayerEmbedding> per_layer_embedding;
  std::vector<Rope> ropes;
  std::optional<QueryGrowth> query_growth;
  std::vector<DecoderLayer> layers;
  accel::Norm final_norm;

  // Of the full blocks, or with `windowed` of the window blocks. Only layers that store K and V take room in one.
  execution::KvLayout kv_layout(execution::KvMode mode, bool windowed = false) const;
  // The blocks that hold an encoder's K and V for one input. 0 without cross-attention.
  int cross_blocks() const;
  execution::CacheShape cache_shape(execution::KvMode mode) const;
  int longest_short_sequence() const;
  // The first such layer, or null. All have one shape.
  const MixtureOfExperts* experts() const;
  // After this layer's mixer, nothing is kept of a token for later ones.
  std::size_t last_caching_layer() const;
  // The small vectors that a pass names, beside those of its linear layers. Their sizes follow from the config alone.
  std::vector<accel::Constant> constants() const;
};

}  // namespace quire::models
