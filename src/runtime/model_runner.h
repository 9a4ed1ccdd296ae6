#pragma once

#include "batch/engine.h"

namespace quire::runtime {

// Runs the engine's steps on one loaded model, whose weights, scratch and KV store it owns. Each kind has its own.
class ModelRunner : public batch::Runner {
 public:
  virtual batch::ModelTraits traits() const = 0;
  // Null for a model that keeps no K/V.
  virtual execution::BlockStore* kv_store() = 0;
};

}  // namespace quire::runtime
