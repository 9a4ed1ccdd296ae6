#pragma once

#include "accel/backend.h"
#include "accel/board/device/queue.h"

namespace quire::accel::board {

// `shift`, if it is not empty, is one of the map's constants, and is added in place of a norm.
void record_row_map(Queue& queue, const RowMap& map, Rows input, Rows output, std::span<const float> shift = {});

}  // namespace quire::accel::board
