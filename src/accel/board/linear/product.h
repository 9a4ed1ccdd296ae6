#pragma once

#include "accel/board/device/queue.h"
#include "accel/board/sizes.h"

namespace quire::accel::board {

// Chooses between a product's shader for bands of a few rows and its shader for tiles. Both give the same bits.
struct ShaderProduct {
  int rows;
  int columns;
  int depth;
  int heads = 1;

  // With fewer rows a tile is mostly empty, and tiles are too few to fill a device.
  bool tiled() const { return rows > kTileRows / 2; }
  int band() const { return rows == 1 ? 1 : 4; }
  int groups() const { return divide_up(depth, kGridGroup); }

  Shader shader(Dispatch for_bands, Dispatch for_tiles) const {
    return tiled() ? Shader{for_tiles} : Shader{for_bands, {static_cast<std::uint32_t>(band())}};
  }

  // The bands that read the same weights are neighbours, so that the later ones find them in the cache.
  Workgroups workgroups(const Device& device) const {
    const std::uint64_t multiplications = static_cast<std::uint64_t>(rows) * columns * depth * heads;
    if (tiled()) return {divide_up(columns, kLanes), divide_up(rows, kTileRows), heads, multiplications};
    // As in shaders/product/row.glsl.
    const int band_columns = device.uses(kTexels) ? 128 : 8;
    return {divide_up(rows, band()), divide_up(columns, band_columns), heads, multiplications};
  }
};

// At most `limit` rows, in whole tiles where there is room for one.
constexpr int whole_tiles(Bytes limit) {
  return static_cast<int>(limit < kTileRows ? limit : limit / kTileRows * kTileRows);
}

}  // namespace quire::accel::board
