#pragma once

#include <vector>

#include "execution/config.h"
#include "models/weights/checkpoint.h"

namespace quire::models {

// Radians per position for each pair of a head's elements, from either spelling of the config's RoPE settings.
std::vector<float> rotary_frequencies(const execution::Config& config, Checkpoint& checkpoint, int head_size);

}  // namespace quire::models
