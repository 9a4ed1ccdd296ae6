#pragma once

#include <span>

#include "accel/panel_matrix.h"
#include "base/pages.h"
#include "models/parakeet/parakeet.h"

// Transformer-XL's attention: a query meets each key, and also a key for its distance from it. It runs on the host.
namespace quire::models {

// The key of every distance that a window can hold, for each layer and head. They depend on no input, so they are
// projected once, as the model loads. Column c stands for a query that is kMostFrames - 1 - c frames after its key.
class DistanceKeys {
 public:
  static constexpr int kColumns = 2 * Conformer::kMostFrames;

  static Bytes bytes_for(const TransformerShape& shape, execution::Precision precision);

  DistanceKeys(accel::Backend& backend, const TransformerShape& shape, std::span<const accel::Matrix> relative_k_proj,
               PackedCache& cache);

  accel::PanelMatrix of_head(int layer, int head) const;

 private:
  void project(accel::Backend& backend, std::span<const accel::Matrix> relative_k_proj) const;

  TransformerShape shape_;
  accel::PanelMatrix::Shape head_shape_;
  Pages memory_;
};

class RelativeAttention {
 public:
  static Bytes bytes_for(const TransformerShape& shape);

  RelativeAttention(const Conformer& model, const DistanceKeys& distances)
      : model_(model), distances_(distances), memory_(bytes_for(model.shape)) {}

  // A row of `qkv` holds Q, K and V side by side.
  void attend(accel::Backend& backend, int layer, accel::Rows qkv, accel::Rows output) const;

 private:
  struct Head;

  Head head_of(int layer, int head, accel::HostRows qkv, int frames) const;

  const Conformer& model_;
  const DistanceKeys& distances_;
  Pages memory_;  // [head]: its keys, and then its values
};

}  // namespace quire::models
