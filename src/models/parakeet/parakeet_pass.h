#pragma once

#include <vector>

#include "models/parakeet/conformer_pass.h"
#include "models/parakeet/subsampling_pass.h"
#include "models/parakeet/transducer_pass.h"

namespace quire::models {

// From one window's features to its tokens, in stages that are each short enough for a step.
class ParakeetPass {
 public:
  static int stages_for(int layers, int feature_frames);
  // What the model keeps beside its linear layers and its DistanceKeys.
  static Bytes filter_bytes(const Parakeet& model);

  ParakeetPass(accel::Allocator& allocator, const Parakeet& model);

  // `features` is [frames][mel bins], and may be empty.
  void start(std::vector<float> features);
  int stages() const { return stages_for(model_.conformer.shape.layers, frames_ * Subsampling::kFactor); }
  void run_stage(accel::Backend& backend, const PackedLinears& linears, const RelativeAttention& attention, int stage);
  // After the last stage.
  std::vector<Emission> take_emissions() { return std::move(emissions_); }

 private:
  const Parakeet& model_;
  SubsamplingPass subsampling_;
  ConformerPass conformer_;
  TransducerPass transducer_;
  std::vector<float> features_;
  int frames_ = 0;
  std::vector<Emission> emissions_;
};

}  // namespace quire::models
