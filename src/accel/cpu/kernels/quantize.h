#pragma once

// Hadamard rotation and rounding to int8. The rotation spreads an outlier over its run of inputs, so that one scale
// serves a whole row and a product is a plain integer sum.

#include "accel/cpu/kernels/lanes.h"

// Arbitrary fixed signs, without which a row's mean would gather in one coefficient.
struct SignTable {
  float at[kRotationRun];
};
constexpr SignTable kSigns = [] {
  SignTable table{};
  for (int index = 0; index < kRotationRun; ++index)
    table.at[index] = ((0x9e3779b97f4a7c15 >> index) & 1) != 0 ? -1 : 1;
  return table;
}();

template <int kDistance = 1>
Floats mix_lanes(Floats x) {
  if constexpr (kDistance == kLanes) {
    return x;
  } else {
    const Floats sign = (kLaneNumbers & kDistance) != 0 ? splat(-1) : splat(1);
    return mix_lanes<2 * kDistance>(fused(x, sign, swap_lanes<kDistance>(x)));
  }
}

// Its own inverse, but for a factor of the run's length.
template <int kVectors>
[[gnu::always_inline]] inline void hadamard(Floats (&run)[kVectors]) {
#pragma GCC unroll 16
  for (Floats& x : run) x = mix_lanes(x);
#pragma GCC unroll 4
  for (int stage = 0; stage < __builtin_ctz(kVectors); ++stage) {
#pragma GCC unroll 16
    for (int low = 0; low < kVectors; ++low) {
      const int high = low ^ (1 << stage);
      if (high < low) continue;
      const Floats difference = run[low] - run[high];
      run[low] += run[high];
      run[high] = difference;
    }
  }
}

// Rotates each run of kRun values, which lengthens it by the root of kRun. Returns the largest magnitude.
template <int kRun>
float rotate(const float* values, float* rotated, int count) {
  Floats most{};
  for (int start = 0; start < count; start += kRun) {
    Floats run[kRun / kLanes];
#pragma GCC unroll 16
    for (int at = 0; at < kRun; at += kLanes) {
      run[at / kLanes] = load<Floats>(values + start + at) * load<Floats>(kSigns.at + at);
    }
    hadamard(run);
#pragma GCC unroll 16
    for (int at = 0; at < kRun; at += kLanes) {
      store(rotated + start + at, run[at / kLanes]);
      most = larger(magnitude(run[at / kLanes]), most);
    }
  }
  return largest_lane(most);
}

template <int kRun>
void rotate_back(float* values, int count) {
  for (int start = 0; start < count; start += kRun) {
    Floats run[kRun / kLanes];
    __builtin_memcpy(run, values + start, sizeof run);
    hadamard(run);
    for (int at = 0; at < kRun; at += kLanes) {
      store(values + start + at, run[at / kLanes] * load<Floats>(kSigns.at + at) * (1.F / kRun));
    }
  }
}

// Rounds values whose largest magnitude is `most` to [-127, 127], plus kOffset. Returns the scale.
template <int kOffset>
float round_to_codes(const float* values, float most, std::int8_t* codes, int count) {
  const float factor = most > 1e-30F ? 127 / most : 0;
  for (int at = 0; at < count; at += kLanes) {
    store_bytes(codes + at, nearest_ints(load<Floats>(values + at) * factor) ^ kOffset);
  }
  return most / 127;
}

float quantize_input(const float* row, float* rotated, std::int8_t* codes, int depth) {
  return round_to_codes<kInputOffset>(rotated, rotate<kRotationRun>(row, rotated, depth), codes, depth);
}

float quantize_weights(const float* row, float* rotated, std::int8_t* codes, int depth, std::int32_t* sum) {
  const float scale = round_to_codes<0>(rotated, rotate<kRotationRun>(row, rotated, depth), codes, depth);
  Ints sums{};
  for (int at = 0; at < depth; at += kLanes) sums += load_bytes(codes + at);
  *sum = sum_of_lanes(sums);
  // Weights and inputs were both lengthened.
  return scale / kRotationRun;
}
