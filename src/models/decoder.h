#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "models/layers/layer.h"

namespace quire::models {

// The causal transformer of every family. DecoderPass runs it.
struct Decoder {
  TransformerShape shape;
  int context;
  accel::Matrix embed_tokens;                        // [vocabulary][width]
  std::optional<accel::Matrix> embed_positions;      // [context][width], unless the embedding is rotary
  std::vector<std::vector<float>> rope_frequencies;  // [rotary embedding][head_size / 2], in radians per position
  std::vector<DecoderLayer> layers;
  accel::Norm final_norm;

  // Only attention layers take room in a block.
  execution::KvLayout kv_layout(execution::KvMode mode) const {
    const auto attends = [](const DecoderLayer& layer) { return std::holds_alternative<SelfAttention>(layer.mixer); };
    const execution::KvLayout layout{.layers = static_cast<int>(std::ranges::count_if(layers, attends)),
                                     .kv_heads = shape.kv_heads,
                                     .head_size = shape.head_size,
                                     .mode = mode};
    layout.check();
    return layout;
  }

  // The blocks that hold an encoder's K and V for one input. 0 without cross-attention.
  int cross_blocks() const {
    const std::optional<CrossAttention>& cross = layers.front().cross_attention;
    return cross ? divide_up(cross->keys, execution::kBlockTokens) : 0;
  }
};

}  // namespace quire::models
