#pragma once

// Rounding the inputs that meet weights on a grid.

#include "accel/cpu/kernels/grid_codes.h"
#include "accel/cpu/kernels/quantize.h"

Ints code_totals(const std::int8_t* codes, int count) {
  Ints totals{};
  for (int at = 0; at < count; at += kLanes) totals += load_bytes(codes + at);
  return totals;
}

// A narrow sum adds 16 products of an input and a level that is at most 16 from the middle, so it comes out exact.
void quantize_for_float_scales(GridCodes codes, const float* values, int count, InputBlock& block) {
  const int offset = takes_bytes(codes) ? kByteOffset : middle_code(codes);
  for (int group = 0; group < count / kGridGroup; ++group, values += kGridGroup) {
    std::int8_t* rounded = block.codes + group * kGridGroup;
    block.scales[group] = round_to_codes<0>(values, largest_magnitude(values, kGridGroup), rounded, kGridGroup);
    const Ints totals = code_totals(rounded, kGridGroup);
    if constexpr (kNarrowSums) {
      const Ints starts = lane_totals(totals) * -offset;
      block.starts[group] = both_halves(starts[0], starts[2]);
    } else {
      block.starts[group] = sum_of_lanes(totals) * -offset;
    }
  }
}

// The value that a group's code of 127 must stand for, so that its sum fits 16 bits whatever the weights. Only a group
// of nearly equal values needs more than its largest.
template <GridCodes kCodes>
float reach_of_group(const float* values) {
  constexpr int kInputs = inputs_per_scale(kCodes);
  constexpr int kMostTotal = INT16_MAX / middle_code(kCodes) - kInputs / 2;  // before rounding
  Floats total{};
  for (int at = 0; at < kInputs; at += kLanes) total += magnitude(load<Floats>(values + at));
  const float by_total = sum_of_lanes(total) * (127.F / kMostTotal);
  const float largest = largest_magnitude(values, kInputs);
  return by_total > largest ? by_total : largest;
}

// Each group's scale is a whole multiple of the block's, so the whole block adds up as one integer.
template <GridCodes kCodes>
void quantize_for_integer_scales(const float* values, InputBlock& block) {
  constexpr int kGroups = scales_per_block(kCodes);
  constexpr int kInputs = inputs_per_scale(kCodes);
  // With the largest sums and weight scales, that integer then just fits 32 bits.
  constexpr int kMostMultiplier = kCodes == GridCodes::bits6 ? 32 : 128;
  float reaches[kGroups];
  float unit = 0;
  for (int group = 0; group < kGroups; ++group) {
    reaches[group] = reach_of_group<kCodes>(values + group * kInputs);
    unit = reaches[group] > unit ? reaches[group] : unit;
  }
  unit /= kMostMultiplier;
  block.scales[0] = unit / 127;

  std::int8_t codes[kGridBlock];
  std::int32_t multipliers[kGroups];
  std::int32_t starts[kGroups];
  for (int group = 0; group < kGroups; ++group, values += kInputs) {
    const float units = __builtin_ceilf(reaches[group] / unit);
    multipliers[group] = units < kMostMultiplier ? static_cast<int>(units) : kMostMultiplier;
    std::int8_t* rounded = codes + group * kInputs;
    const float scale = round_to_codes<0>(values, unit * static_cast<float>(multipliers[group]), rounded, kInputs);
    const std::int32_t total = sum_of_lanes(code_totals(rounded, kInputs));
    starts[group] = total * -middle_code(kCodes);
    if constexpr (kInputs == kGridGroup) block.sums[group] = scale * static_cast<float>(total);
  }

  for (int run = 0; run < kGroups / kGroupsPerRun; ++run) {
    block.multipliers[run] = word_of_run(run, [&](int group) { return multipliers[group]; });
    block.starts[run] = word_of_run(run, [&](int group) { return starts[group]; });
  }
  for (int group = 0; group < kGroups; ++group) {
#pragma GCC unroll 16
    for (int input = 0; input < kInputs; input += 2) {
      store(block.codes + place_in_runs(group, input, kInputs, kGroupsPerRun),
            load<std::int16_t>(codes + group * kInputs + input));
    }
  }
}

[[gnu::flatten]] void quantize_groups(GridFormat format, const float* row, int depth, InputBlock* blocks, int rows) {
  for (int input = 0; input < depth; input += kGridBlock, blocks += rows) {
    if (!has_integer_scales(format)) {
      quantize_for_float_scales(format.codes, row + input, least(kGridBlock, depth - input), *blocks);
    } else if (format.codes == GridCodes::bits4) {
      quantize_for_integer_scales<GridCodes::bits4>(row + input, *blocks);
    } else if (format.codes == GridCodes::bits5) {
      quantize_for_integer_scales<GridCodes::bits5>(row + input, *blocks);
    } else {
      quantize_for_integer_scales<GridCodes::bits6>(row + input, *blocks);
    }
  }
}
