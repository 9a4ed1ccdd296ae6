#pragma once

#include "accel/cpu/weight_layout.h"

namespace quire::accel::cpu {

// Moves the codes and scales of one panel's outputs into the kernels' layout. `packed` must be zeroed.
void pack_grid_panel(const WeightSection& section, GridFormat format, int groups_per_run, int panel, std::byte* packed);

}  // namespace quire::accel::cpu
