#pragma once

// An int8 product in which each input is two coded rows: itself rounded, and what that rounding lost. The weights'
// rounding is then the only error left.

#include "accel/cpu/kernels/multiply.h"

[[gnu::flatten]] float quantize_remainder(float* rotated, const std::int8_t* codes, float scale, std::int8_t* remainder,
                                          int depth) {
  for (int at = 0; at < depth; at += kLanes) {
    const Floats code = to_floats(load_bytes(codes + at) ^ -kInputOffset);
    store(rotated + at, fused(code, splat(-scale), load<Floats>(rotated + at)));
  }
  return round_input(rotated, remainder, depth);
}

// Gives each strip to multiply_int8 as a plain layer of its own, and finishes the sum of each pair of rows.
void multiply_refined(const Product& product, void (*multiply_int8)(const Product&)) {
  const PackedWeights& weights = *product.weights;
  PackedWeights strip = weights;
  strip.activation = Activation::none;
  strip.gated = false;
  strip.residual = false;
  alignas(64) StripRow sums[2 * kMostRefinedRows];
  Product part = product;
  part.weights = &strip;
  part.first_column = 0;
  part.output = {sums[0], kStripColumns};
  for (int column = product.first_column; column < product.end_column; column += kStripColumns) {
    part.end_column = least(kStripColumns, product.end_column - column);
    strip.planes = panel_of<Precision::int8>(weights, column / kPanelColumns);
    strip.bias = weights.bias + column;
    strip.scales = weights.scales + column;
    strip.sums = weights.sums + column;
    multiply_int8(part);
    for (std::ptrdiff_t row = 0; row < product.rows / 2; ++row) {
      for (int at = 0; at < part.end_column; at += kLanes) {
        // Both rows of a pair have had the bias added.
        const Floats correction = load<Floats>(sums[2 * row + 1] + at) - load<Floats>(strip.bias + at);
        store(sums[row] + at, load<Floats>(sums[2 * row] + at) + correction);
      }
    }
    finish_strip(product, sums, 0, product.rows / 2, column, part.end_column);
  }
}
