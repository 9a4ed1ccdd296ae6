#pragma once

// Hadamard rotation and rounding to int8. The rotation spreads an outlier over its run of inputs, so that one scale
// serves a whole row and a product is a plain integer sum.

#include "accel/cpu/kernels/lanes.h"

struct RunTable {
  float at[kRotationRun];
};
constexpr RunTable kSigns = [] {
  RunTable table{};
  for (int index = 0; index < kRotationRun; ++index) table.at[index] = rotation_sign(index);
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

// Rotates one run, which lengthens it by the root of kRun.
template <int kRun>
[[gnu::always_inline]] inline void rotate_run(const float* values, const float* factors, float* rotated) {
  Floats run[kRun / kLanes];
#pragma GCC unroll 16
  for (int at = 0; at < kRun; at += kLanes) {
    run[at / kLanes] = load<Floats>(values + at) * load<Floats>(factors + at);
  }
  hadamard(run);
#pragma GCC unroll 16
  for (int at = 0; at < kRun; at += kLanes) store(rotated + at, run[at / kLanes]);
}

template <int kRun>
void rotate(float* values, int count) {
  for (int start = 0; start < count; start += kRun) rotate_run<kRun>(values + start, kSigns.at, values + start);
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

// Mixes the row's kParts equal parts by a reflection, which keeps products as they are.
template <int kParts>
void mix_parts(float* values, int depth) {
  const std::ptrdiff_t part = depth / kParts;
  for (float* at = values; at < values + part; at += kLanes) {
    Floats parts[kParts];
    Floats sum{};
#pragma GCC unroll 8
    for (int index = 0; index < kParts; ++index) sum += parts[index] = load<Floats>(at + index * part);
#pragma GCC unroll 8
    for (int index = 0; index < kParts; ++index)
      store(at + index * part, fused(sum, splat(-2.F / kParts), parts[index]));
  }
}

void rotate_row(const float* row, const float* factors, float* rotated, int depth) {
  constexpr int kFloatsAhead = 1024;  // into the next row, when this one is short
  for (int at = 0; at < depth; at += kRotationRun) {
    prefetch_floats(row + at + kFloatsAhead, kRotationRun);
    rotate_run<kRotationRun>(row + at, factors + at, rotated + at);
  }
  const int parts = mixed_parts(depth);
  if (parts == 4) return mix_parts<4>(rotated, depth);
  if (parts == 5) return mix_parts<5>(rotated, depth);
  if (parts == 3) return mix_parts<3>(rotated, depth);
  if (parts == 7) return mix_parts<7>(rotated, depth);
}

float largest_magnitude(const float* values, int count) {
  Floats most{};
  for (int at = 0; at < count; at += kLanes) most = larger(magnitude(load<Floats>(values + at)), most);
  return largest_lane(most);
}

// Rounds values x 127 / `reach`, plus kOffset. Returns the scale.
template <int kOffset>
float round_to_codes(const float* values, float reach, std::int8_t* codes, int count) {
  const float factor = reach > 1e-30F ? 127 / reach : 0;
  for (int at = 0; at < count; at += kLanes) {
    const Ints code = nearest_ints(load<Floats>(values + at) * factor);
    store_bytes(codes + at, kOffset == 0 ? code : code ^ -kOffset);
  }
  return reach / 127;
}

// With narrow sums, a 16-bit lane adds one pair from each of a span's eight words. The scales are chosen so that it
// comes out exact, whatever the values:
// - A pair of products saturates, so two inputs add up to at most 128, against weights offset to at most 255.
// - The lane's sum wraps. It starts from minus the offset's share, and by Cauchy and Schwarz what is left fits, as the
//   lengths of the lane's weights and inputs multiply to less than 2^15. Rounding adds at most 2 to each.
// Rotated values are near normal, so the lengths seldom bind, and the pairs cost the inputs 0.4 bit.
constexpr float kLongestWeights = 197;
constexpr float kLongestInputs = 162;
static_assert((kLongestWeights + 2) * (kLongestInputs + 2) < 32767);

// Each lane gets the total of those that meet in its 16-bit sum.
template <typename Vector>
Vector lane_totals(Vector x) {
  x += swap_lanes<1>(x);
  return x + swap_lanes<4 % kLanes>(x);
}

// The value that may become 127.
template <bool kInputs>
float reach_of(const float* values, int depth) {
  if constexpr (!kNarrowSums) return largest_magnitude(values, depth);
  Floats most{};
  Floats longest{};
  for (const float* span = values; span < values + depth; span += kSpan) {
    Floats squares{};
    Floats span_most{};
#pragma GCC unroll 8
    for (int at = 0; at < kSpan; at += kLanes) {
      const auto x = load<Floats>(span + at);
      squares = fused(x, x, squares);
      span_most = larger(kInputs ? larger(magnitude(x + swap_lanes<1>(x)), magnitude(x)) : magnitude(x), span_most);
    }
    most = larger(span_most, most);
    longest = larger(lane_totals(squares), longest);
  }
  const float by_length = __builtin_sqrtf(largest_lane(longest)) * (127 / (kInputs ? kLongestInputs : kLongestWeights));
  return largest_lane(larger(most, splat(by_length)));
}

// A span's word holds the starts of its two 16-bit sums.
[[maybe_unused]] void write_span_starts(std::int8_t* codes, int depth) {
  for (int span = 0; span < depth / kSpan; ++span) {
    Ints sums{};
#pragma GCC unroll 8
    for (int at = 0; at < kSpan; at += kLanes) sums += load_bytes(codes + span * kSpan + at);
    const auto starts = Unsigneds(lane_totals(sums) * -kWeightOffset);
    store(codes + depth + 4 * span, (starts[0] & 0xffff) | starts[2] << 16);
  }
}

[[gnu::always_inline]] inline float round_input(const float* rotated, std::int8_t* codes, int depth) {
  const float scale = round_to_codes<kInputOffset>(rotated, reach_of<true>(rotated, depth), codes, depth);
  if constexpr (kNarrowSums) write_span_starts(codes, depth);
  return scale;
}

[[gnu::flatten]] float quantize_input(const float* row, const float* factors, float* scratch, std::int8_t* codes,
                                      int depth) {
  rotate_row(row, factors, scratch, depth);
  return round_input(scratch, codes, depth);
}

[[gnu::flatten]] float quantize_weights(const float* row, const float* factors, float* scratch, std::int8_t* codes,
                                        int depth, float headroom, std::int32_t* sum) {
  rotate_row(row, factors, scratch, depth);
  const float scale = round_to_codes<kWeightOffset>(scratch, headroom * reach_of<false>(scratch, depth), codes, depth);
  Ints sums{};
  for (int at = 0; kInputOffset != 0 && at < depth; at += kLanes) sums += load_bytes(codes + at);
  *sum = sum_of_lanes(sums);
  // Weights and inputs were both lengthened.
  return scale / kRotationRun;
}
