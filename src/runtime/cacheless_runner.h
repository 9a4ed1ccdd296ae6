#pragma once

#include "runtime/model_runner.h"

namespace quire::runtime {

// For a model that keeps no K and V. All of its work is the encoder's, and each Work gives its own count of stages.
class CachelessRunner : public ModelRunner {
 public:
  batch::ModelTraits traits() const final {
    return {.encoder_stages = 1, .preemptible = false, .shares_prefixes = false, .streams = false};
  }
  batch::BlockStores stores() final { return {}; }
};

}  // namespace quire::runtime
