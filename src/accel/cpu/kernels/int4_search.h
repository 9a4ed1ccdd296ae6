#pragma once

// The inner loops of rounding to int4.

#include "accel/cpu/kernels/quantize.h"

int choose_table(const std::uint16_t* errors, const std::uint8_t* values) {
  // A lane holds the sums of two tables. Neither overflows, so one addition serves both.
  constexpr int kVectors = 8;
  constexpr int kTablesPerVector = 2 * kLanes;
  Ints best = INT32_MAX + Ints{};  // error << 8 | table
  for (int first = 0; first < kInt4Tables; first += kVectors * kTablesPerVector) {
    Unsigneds sums[kVectors];
#pragma GCC unroll 8
    for (Unsigneds& sum : sums) sum = Unsigneds{};
    for (int at = 0; at < kPatchWeights; ++at) {
      const std::uint16_t* row = errors + values[at] * kInt4Tables + first;
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector)
        sums[vector] += load<Unsigneds>(row + vector * kTablesPerVector);
    }
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) {
      const Ints tables = 2 * kLaneNumbers + (first + vector * kTablesPerVector);
      const Ints even = Ints((sums[vector] & 0xffff) << 8) | tables;
      const Ints odd = Ints((sums[vector] >> 16) << 8) | (tables + 1);
      best = even < best ? even : best;
      best = odd < best ? odd : best;
    }
  }
  int least_of_all = best[0];
  for (int lane = 1; lane < kLanes; ++lane) least_of_all = least(least_of_all, best[lane]);
  return least_of_all & 0xff;
}

// The bound on the weights' lengths that quantize.h gives.
bool keeps_sums_exact(const std::int8_t* codes, int depth) {
  if constexpr (!kNarrowSums) return true;
  Floats longest{};
  for (const std::int8_t* span = codes; span < codes + depth; span += kSpan) {
    Floats squares{};
    for (int at = 0; at < kSpan; at += kLanes) {
      const Floats weights = to_floats(load_bytes(span + at) ^ -kWeightOffset);
      squares = fused(weights, weights, squares);
    }
    longest = larger(lane_totals(squares), longest);
  }
  return largest_lane(longest) <= (kLongestWeights + 2) * (kLongestWeights + 2);
}
