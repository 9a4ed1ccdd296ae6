#pragma once

#include <cstdint>
#include <vector>

#include "models/layers/linears.h"

// Which layers keep 8 bits at int4. A few layers write or cancel the huge activations of an attention sink, which every
// later token attends to. Rounding errs in proportion to the input, so four bits there cost more than in all the
// others.
namespace quire::models {

// The most bytes that those layers add. It is known from the shapes alone, so that the memory plan can count it.
Bytes sensitive_layers_bytes(const LinearSpecs& linears);

// Ranks the layers in a calibration pass.
class SensitivityProbe {
 public:
  SensitivityProbe(accel::Backend& backend, const LinearSpecs& linears);

  // Computes a layer from its unrounded weights, which it holds only meanwhile, and measures its input.
  void measure_and_apply(LinearId linear, accel::Rows input, accel::Rows output);
  // [linear]: 1 for the most sensitive ones that fit in sensitive_layers_bytes().
  std::vector<std::uint8_t> most_sensitive() const;

 private:
  accel::Backend& backend_;
  const LinearSpecs& linears_;
  std::vector<float> peaks_;  // [linear]: the energy of its largest input over that of the median one
};

}  // namespace quire::models
