#pragma once

#include <optional>

#include "models/blueprint.h"

namespace quire::models {

struct Footprint {
  Bytes weights = 0;
  Bytes scratch = 0;
  Bytes device = 0;  // of a device's pool, beside the two above
  execution::CacheShape cache;
  int context = 0;
  bool reserves_whole_context = false;  // whether a request takes all of its blocks when it starts
};

// What loading would take, found by building the model on a Meter. Refuses what loading would.
// `longest` is the most tokens that a sequence will have, if that is less than the model takes.
Footprint footprint_of(Blueprint blueprint, const accel::BackendOptions& options, execution::KvMode mode,
                       std::optional<int> longest = {});

}  // namespace quire::models
