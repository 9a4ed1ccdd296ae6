#pragma once

#include <memory>

#include "models/parakeet/relative_attention.h"

namespace quire::models {

// The conformer's layers over one window. It can pause after each of a layer's modules.
class ConformerPass {
 public:
  static constexpr int kModulesPerLayer = 4;

  ConformerPass(accel::Allocator& allocator, const Conformer& model);

  // The input, and after the last module the output.
  accel::Rows hidden(int first, int count) const { return {.buffer = hidden_.get(), .first = first, .count = count}; }
  void run_module(accel::Backend& backend, const PackedLinears& linears, const RelativeAttention& attention, int index,
                  int frames);

 private:
  void convolve(accel::Backend& backend, const DepthwiseFilter& filter, int frames);

  const Conformer& model_;
  std::unique_ptr<accel::Buffer> hidden_;
  std::unique_ptr<accel::Buffer> wide_;   // what a module's first linear layer gives
  std::unique_ptr<accel::Buffer> mixed_;  // the output of attention, or of the depthwise convolution
};

}  // namespace quire::models
