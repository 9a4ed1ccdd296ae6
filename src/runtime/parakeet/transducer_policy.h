#pragma once

#include <vector>

#include "batch/work.h"
#include "models/parakeet/transducer_pass.h"

namespace quire::runtime {

using Emission = models::Emission;
// The frames of 10 ms in each of an emission's.
inline constexpr int kFramesPerStep = models::Subsampling::kFactor;

// The policy of one Parakeet window. Its work has the stages that its ParakeetModel counts, the search among them.
class TransducerPolicy : public batch::Policy {
 public:
  // Asked for once, when the encoder starts.
  virtual std::vector<float> take_features() = 0;
  virtual void observe(std::vector<Emission> emissions) = 0;

  batch::Decision decide() final { return {}; }
};

}  // namespace quire::runtime
