#pragma once

#include <vector>

#include "batch/work.h"
#include "models/parakeet/transducer_pass.h"

namespace quire::runtime {

// The policy of one Parakeet window. Its work has the stages that ParakeetPass counts, the search among them.
class TransducerPolicy : public batch::Policy {
 public:
  // Asked for once, when the encoder starts.
  virtual std::vector<float> take_features() = 0;
  virtual void observe(std::vector<models::Emission> emissions) = 0;

  batch::Decision decide() final { return {}; }
};

}  // namespace quire::runtime
