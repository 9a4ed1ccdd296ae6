#pragma once

// Convolutions over time, for signals that are long and have few channels.

#include "accel/cpu/kernels/tile.h"

// A plane may be only two vectors wide, so the tile is long in time: [vectors of outputs][rows].
constexpr int kFilterRows = 3 * kTileVectors;
using FilterTile = Tile<Floats, 2, kFilterRows>;
static_assert(kFilterRows - 1 <= kFilterSpareRows);

template <bool kHalves>
[[gnu::always_inline]] inline void add_filter_terms(FilterTile& tile, const FilterRun& run, int first_row, int column) {
  constexpr int kWeightBytes = kHalves ? 2 : 4;
  const std::byte* weights = run.weights + column * kWeightBytes;
  const auto weights_of = [&](int vector) {
    const std::byte* from = weights + vector * kLanes * kWeightBytes;
    return kHalves ? load_halves(from) : load<Floats>(from);
  };
  for (int plane = 0; plane < run.planes; ++plane) {
    for (int tap = 0; tap < run.taps; ++tap) {
      const float* input =
          run.input + plane * run.input_plane_floats + (first_row + tap * run.dilation) * kPlaneChannels;
      for (const float* end = input + kPlaneChannels; input < end; ++input) {
        tile.step([&](int row) { return splat(input[row * kPlaneChannels]); }, weights_of, kAddProduct);
        weights += kPlaneChannels * kWeightBytes;
      }
    }
  }
}

// `run` is a copy, so that the compiler knows that no store changes it.
[[gnu::always_inline]] inline void store_filter_tile(FilterTile& tile, FilterRun run, int first_row, int column) {
  Floats sums[kFilterRows][2];
  tile.for_each([&](int vector, int row, Floats& sum) { sums[row][vector] = sum; });
  for (int row = 0; row < least(kFilterRows, run.rows - first_row); ++row) {
#pragma GCC unroll 2
    for (int vector = 0; vector < 2; ++vector) {
      const int at = (first_row + row) * run.output_step * kPlaneChannels + column + vector * kLanes;
      Floats value = sums[row][vector];
      if (run.addends[0] != nullptr) value += load<Floats>(run.addends[0] + at);
      if (run.addends[1] != nullptr) value += load<Floats>(run.addends[1] + at);
      if (run.output != nullptr) store(run.output + at, value);
      if (run.rectified != nullptr) store(run.rectified + at, larger(value, value * run.slope) * run.gain);
    }
  }
}

template <bool kHalves>
[[gnu::flatten]] void filter_in_tiles(const FilterRun& run) {
  for (int row = 0; row < run.rows; row += kFilterRows) {
    for (int column = 0; column < kPlaneChannels; column += 2 * kLanes) {
      FilterTile tile;
      tile.for_each([&](int vector, int, Floats& sum) { sum = load<Floats>(run.bias + column + vector * kLanes); });
      add_filter_terms<kHalves>(tile, run, row, column);
      store_filter_tile(tile, run, row, column);
    }
  }
}

void apply_filter(const FilterRun& run) { run.halves ? filter_in_tiles<true>(run) : filter_in_tiles<false>(run); }
