#pragma once

#include <cstdint>

#include "models/blueprint.h"

// How many weights there are to pack, by which loading measures its progress.
namespace quire::models {

std::uint64_t count_weights(const accel::LinearSpec& linear);
std::uint64_t count_weights(const LinearSpecs& linears);
// Those of its linear layers. A voice has none.
std::uint64_t count_weights(const Blueprint& blueprint);

}  // namespace quire::models
