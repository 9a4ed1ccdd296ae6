#pragma once

#include "accel/vector_math.h"
#include "models/embedding/sentence_modules.h"

namespace quire::models {

// Makes one vector of the rows [first, end) of a text's states. `pooled` is as wide as they are.
void pool_states(Pooling pooling, const accel::VectorMath& math, accel::HostRows states, int first, int end,
                 std::span<float> pooled);

}  // namespace quire::models
