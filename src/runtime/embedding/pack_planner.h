#pragma once

#include <span>

#include "models/embedding/text_encoder.h"

namespace quire::runtime {

// Divides an encoder's inputs into packs, and each pack's pass into the engine's stages.
class PackPlanner {
 public:
  PackPlanner(const models::TransformerShape& shape, execution::Precision precision, int threads)
      : shape_(shape), precision_(precision), threads_(threads) {}

  // Rounding errors cancel out between a text's different tokens. One with very few needs Backend::refined_linear().
  static bool needs_refining(const models::EncoderInput& input);
  // How many of the first inputs make one pack: at least one. Either all of them need refining, or none does.
  static std::size_t inputs_in_pack(std::span<const models::EncoderInput> inputs);
  // Enough that each takes some milliseconds, so that a stream beside the encoder hardly waits.
  int stages_for(std::span<const models::EncoderInput> pack) const;

 private:
  models::TransformerShape shape_;
  execution::Precision precision_;
  int threads_;
};

}  // namespace quire::runtime
