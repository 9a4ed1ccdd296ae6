#pragma once

#include <span>
#include <vector>

#include "sampling/scores.h"

namespace quire::runtime {

// A decoder layer and one of its heads.
struct AttentionHead {
  int layer;
  int head;
};

// The policy of one Whisper window.
class WindowPolicy : public sampling::ScoringPolicy {
 public:
  // [3000 frames][mel bins]. Asked for once, when the encoder starts, so the policy need not keep it.
  virtual std::vector<float> take_features() = 0;

  // Asked before each chunk is computed. Unless it is empty, cross-attention attends to only these of the encoder's
  // blocks, which must be full ones. They are taken in turn until they are as many as all.
  virtual std::vector<int> focus() const = 0;

  // Asked before each chunk is computed. While it is not empty, observe_attention gets these heads at each position.
  virtual std::span<const AttentionHead> watched_heads() const = 0;
  // `head` indexes watched_heads(). `weights` is the softmax over the encoder's 1500 positions. Calls for different
  // heads or positions may overlap.
  virtual void observe_attention(int head, int position, std::span<const float> weights) = 0;
};

}  // namespace quire::runtime
