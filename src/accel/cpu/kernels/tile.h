#pragma once

// The one inner loop of every matrix product: a tile of sums held in registers, each of which adds its terms in order.

#include "accel/cpu/kernels/lanes.h"

template <typename Sum, int kRows, int kVectors>
struct Tile {
  Sum sums[kRows][kVectors];

  // body(row, vector, sum)
  template <typename Body>
  [[gnu::always_inline]] void for_each(const Body& body) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) body(row, vector, sums[row][vector]);
    }
  }

  // One step of depth: each sum becomes multiply_add(sum, column(vector), broadcast(row)).
  template <typename Column, typename Broadcast, typename MultiplyAdd>
  [[gnu::always_inline]] void step(const Column& column, const Broadcast& broadcast, const MultiplyAdd& multiply_add) {
    Sum columns[kVectors];
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) columns[vector] = column(vector);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Sum value = broadcast(row);
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] = multiply_add(sums[row][vector], columns[vector], value);
      }
    }
  }
};

constexpr auto kAddProduct = [](Floats sum, Floats column, Floats value) { return fused(column, value, sum); };
constexpr auto kAddCodes = [](Ints sum, Ints weights, Ints inputs) { return dot_codes(sum, weights, inputs); };

// Calls body.operator()<count>(), for a count from 1 to kMost.
template <int kMost, typename Body>
void with_count(int count, const Body& body) {
  if (count == kMost) {
    body.template operator()<kMost>();
  } else if constexpr (kMost > 1) {
    with_count<kMost - 1>(count, body);
  }
}

// Into the second-level cache, where the lines wait without pushing out the tile's inputs.
void prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }
