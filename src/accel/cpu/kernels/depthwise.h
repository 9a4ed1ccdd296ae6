#pragma once

// Convolutions that do not mix channels. The channels lie across the lanes.

#include "accel/cpu/kernels/multiply.h"
#include "accel/cpu/kernels/rows.h"

// kVectors pieces side by side, of which `piece` is the first. They share the loads of each tap's addresses.
template <Activation kActivation, bool kOneInput, int kVectors>
[[gnu::always_inline]] inline void sum_taps(const Depthwise& job, Piece piece, float* output) {
  const auto at = [&](int vector) { return Piece{piece.start + vector * kLanes, piece.width}; };
  Tile<Floats, 1, kVectors> tile;
  tile.for_each([&](int, int vector, Floats& sum) { sum = at(vector).read(job.bias); });
  for (int index = 0; index < job.count; ++index) {
    const Depthwise::Tap tap = job.taps[index];
    tile.for_each([&](int, int vector, Floats& sum) {
      sum = fused(kOneInput ? splat(*tap.input) : at(vector).read(tap.input), at(vector).read(tap.weights), sum);
    });
  }
  tile.for_each([&](int, int vector, Floats sum) { at(vector).write(output, activate<kActivation>(sum)); });
}

template <Activation kActivation, bool kOneInput>
[[gnu::flatten]] void sum_taps_of_all_channels(const Depthwise job, float* output) {
  constexpr int kVectors = 4;
  int start = 0;
  for (; start + kVectors * kLanes <= job.channels; start += kVectors * kLanes)
    sum_taps<kActivation, kOneInput, kVectors>(job, {start, kLanes}, output);
  for (; start < job.channels; start += kLanes)
    sum_taps<kActivation, kOneInput, 1>(job, {start, least(kLanes, job.channels - start)}, output);
}

void convolve_depthwise(const Depthwise& depthwise, float* output) {
  with_activation(depthwise.activation, [&]<Activation kActivation>() {
    if (depthwise.one_input) return sum_taps_of_all_channels<kActivation, true>(depthwise, output);
    sum_taps_of_all_channels<kActivation, false>(depthwise, output);
  });
}
