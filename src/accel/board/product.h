#pragma once

#include "accel/board/queue.h"
#include "accel/board/sizes.h"

namespace quire::accel::board {

// Chooses between a product's shader for single rows and its shader for tiles. Both give the same bits.
struct ShaderProduct {
  int rows;
  int columns;
  int depth;
  int heads = 1;

  // A tile costs about as much as this many rows done one by one.
  bool tiled() const { return rows >= 6; }
  int quads() const { return padded_depth(depth) / 4; }
  Workgroups workgroups() const {
    return {divide_up(columns, kLanes), tiled() ? divide_up(rows, kTileRows) : rows, heads,
            static_cast<std::uint64_t>(rows) * columns * depth * heads};
  }
};

// At most `limit` rows, in whole tiles where there is room for one.
constexpr int whole_tiles(Bytes limit) {
  return static_cast<int>(limit < kTileRows ? limit : limit / kTileRows * kTileRows);
}

}  // namespace quire::accel::board
