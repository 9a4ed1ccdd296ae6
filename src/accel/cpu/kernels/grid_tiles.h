#pragma once

// The two inner loops for weights on a grid. Each adds one block to a tile's float totals, in a fixed order, and takes
// the codes from add_pair(sums, group, pair), which must add two words of 32 inputs to the integer sums.

#include "accel/cpu/kernels/grid_codes.h"

struct GridTile {
  const InputBlock* inputs;  // [rows]
  int groups;
  const BlockScales* scales;
  int column;        // in the strip
  StripRow* totals;  // [rows]

  [[gnu::always_inline]] float* total(int row, int vector) const { return totals[row] + column + vector * kLanes; }
  template <typename Vector, typename Value>
  [[gnu::always_inline]] Vector of_columns(const Value* strip, int vector) const {
    return load<Vector>(strip + column + vector * kLanes);
  }
};

// Each group's sum becomes a float.
template <bool kBytes, int kRows, int kVectors, typename AddPair>
[[gnu::always_inline]] inline void add_float_scaled_block(const GridTile& tile, const AddPair& add_pair) {
  for (int group = 0; group < tile.groups; ++group) {
    Tile<Ints, kRows, kVectors> sums;
    sums.for_each([&](int row, int, Ints& sum) { sum = splat_word(tile.inputs[row].starts + group); });
#pragma GCC unroll 4
    for (int pair = 0; pair < kSpanPairs; ++pair) add_pair(sums, group, pair);

    Floats scales[kVectors];
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) {
      scales[vector] = tile.of_columns<Floats>(tile.scales->scales[group], vector);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Floats input_scale = splat(tile.inputs[row].scales[group]);
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) {
        const Ints sum = kBytes ? sums.sums[row][vector] : widen(sums.sums[row][vector]);
        float* total = tile.total(row, vector);
        store(total, fused(to_floats(sum) * input_scale, scales[vector], load<Floats>(total)));
      }
    }
  }
}

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void add_run(const GridTile& tile, int run, const Tile<Ints, kRows, kVectors>& sums,
                                           Tile<Ints, kRows, kVectors>& whole) {
  Ints scales[kVectors];
#pragma GCC unroll 8
  for (int vector = 0; vector < kVectors; ++vector)
    scales[vector] = tile.of_columns<Ints>(tile.scales->runs[run], vector);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    const Ints multiplier = splat_word(tile.inputs[row].multipliers + run);
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) {
      add_scaled(whole.sums[row][vector], sums.sums[row][vector], scales[vector], multiplier);
    }
  }
}

// The runs' sums are scaled as integers, and only the block's becomes a float. Groups of 32 also have a minimum.
template <int kInputsPerScale, int kRows, int kVectors, typename AddPair>
[[gnu::always_inline]] inline void add_integer_scaled_block(const GridTile& tile, const AddPair& add_pair) {
  constexpr int kRunPairs = kGroupsPerRun * kInputsPerScale / 8;
  // Each turn of the loop is whole runs and whole groups of stored codes.
  constexpr int kTurnPairs = kRunPairs > kSpanPairs ? kRunPairs : kSpanPairs;
  Tile<Ints, kRows, kVectors> whole;
  whole.clear();
#pragma GCC unroll 1
  for (int turn = 0; turn < kGroupsPerBlock * kSpanPairs / kTurnPairs; ++turn) {
#pragma GCC unroll 2
    for (int first = 0; first < kTurnPairs; first += kRunPairs) {
      const int run = turn * (kTurnPairs / kRunPairs) + first / kRunPairs;
      Tile<Ints, kRows, kVectors> sums;
      sums.for_each([&](int row, int, Ints& sum) { sum = splat_word(tile.inputs[row].starts + run); });
#pragma GCC unroll 8
      for (int pair = first; pair < first + kRunPairs; ++pair) {
        add_pair(sums, turn * (kTurnPairs / kSpanPairs) + pair / kSpanPairs, pair % kSpanPairs);
      }
      add_run(tile, run, sums, whole);
    }
  }

  Tile<Floats, kRows, kVectors> totals;
  totals.for_each([&](int row, int vector, Floats& total) {
    total = fused(to_floats(whole.sums[row][vector]) * tile.inputs[row].scales[0],
                  tile.of_columns<Floats>(tile.scales->scales[0], vector), load<Floats>(tile.total(row, vector)));
  });
  if constexpr (kInputsPerScale == kGridGroup) {
#pragma GCC unroll 2
    for (int group = 0; group < kGroupsPerBlock; ++group) {
      totals.step([&](int vector) { return tile.of_columns<Floats>(tile.scales->shifts[group], vector); },
                  [&](int row) { return splat(tile.inputs[row].sums[group]); }, kAddProduct);
    }
  }
  totals.for_each([&](int row, int vector, Floats total) { store(tile.total(row, vector), total); });
}

template <GridCodes kCodes, bool kIntegerScales, int kRows, int kVectors, typename AddPair>
[[gnu::always_inline]] inline void add_block(const GridTile& tile, const AddPair& add_pair) {
  if constexpr (kIntegerScales) {
    add_integer_scaled_block<inputs_per_scale(kCodes), kRows, kVectors>(tile, add_pair);
  } else {
    add_float_scaled_block<takes_bytes(kCodes), kRows, kVectors>(tile, add_pair);
  }
}
