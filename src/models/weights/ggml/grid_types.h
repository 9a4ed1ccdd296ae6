#pragma once

#include <string_view>

#include "accel/grid.h"
#include "models/weights/ggml/block_bytes.h"

// The GGUF types that backends can multiply as they are stored.
namespace quire::models::ggml {

struct GridType {
  std::string_view name;
  accel::GridFormat format;
  // Reads one stored block, which is all of `block` or else its group number `group`.
  void (*read)(Block stored, std::ptrdiff_t group, accel::GridBlock& block);
};

// Null for any other type.
const GridType* find_grid_type(std::string_view name);

// The values of the block's first `groups` groups, rounded as the format's own decoder rounds them.
void grid_values(accel::GridFormat format, const accel::GridBlock& block, int groups, float* values);

// Whether no scale of those groups is infinite, not a number, or so large that sums would overflow.
bool has_sound_scales(accel::GridFormat format, const accel::GridBlock& block, int groups);

}  // namespace quire::models::ggml
