#pragma once

#include <memory>
#include <span>

#include "models/parakeet/parakeet.h"

namespace quire::models {

// Turns features into the conformer's frames, a tile at a time: the first convolution's whole output would take
// 100 MB.
class SubsamplingPass {
 public:
  static constexpr int kTileFrames = 32;

  static int frames_for(int feature_frames) { return divide_up(feature_frames, Subsampling::kFactor); }

  SubsamplingPass(accel::Allocator& allocator, const Subsampling& model);

  // `features` is [feature frames][mel bins]. The output's rows, at most kTileFrames, are those of its frames.
  void run(accel::Backend& backend, const PackedLinears& linears, std::span<const float> features, accel::Rows output);

 private:
  const Subsampling& model_;
  // Both are [time][band][channel], before and after a pointwise convolution.
  std::unique_ptr<accel::Buffer> depthwise_;
  std::unique_ptr<accel::Buffer> pointwise_;
};

}  // namespace quire::models
