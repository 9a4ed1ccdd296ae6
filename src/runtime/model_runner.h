#pragma once

#include "batch/engine.h"

namespace quire::runtime {

// Runs the engine's steps on one loaded model, whose weights, scratch and stores it owns. Each kind has its own.
class ModelRunner : public batch::Runner {
 public:
  virtual batch::ModelTraits traits() const = 0;
  virtual batch::BlockStores stores() = 0;
};

}  // namespace quire::runtime
