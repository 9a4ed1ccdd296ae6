#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "batch/engine.h"
#include "runtime/embedding/pooled_model.h"

namespace quire::tasks {

struct PooledVectors {
  std::vector<float> values;  // [input][the model's dimensions], all finite
  std::int64_t cached_tokens = 0;
  std::optional<Error> error;  // if set, there are no values
};

// The most that compute_vectors() holds, the inputs included, beside any KV blocks.
Bytes pooled_vectors_bytes(const runtime::PooledModel& model, std::span<const runtime::EncoderInput> inputs);

// Runs at least one input through the model. Only a few are in the engine at once, so other requests to the model take
// turns with this one. `done` is called once, on the engine's thread or this one, and must not block.
void compute_vectors(const runtime::PooledModel& model, std::shared_ptr<batch::Request> request,
                     std::vector<runtime::EncoderInput> inputs, std::function<void(PooledVectors)> done);

}  // namespace quire::tasks
