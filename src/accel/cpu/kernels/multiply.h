#pragma once

// Rows times packed weights, in strips of columns: tiles fill a strip's sums, and the epilogue follows while they are
// hot.

#include "accel/cpu/kernels/quantize.h"
#include "accel/cpu/kernels/tile.h"

using execution::Precision;

constexpr int kStripColumns = 64;
constexpr int kFloatTileRows = 6;
using StripRow = float[kStripColumns];

// While one strip is multiplied, the next comes from memory at an even pace: `pace` bytes for each step of depth.
struct Lookahead {
  const std::byte* next;
  int pace;
};

template <int kLines>
[[gnu::always_inline]] inline void advance(Lookahead& ahead) {
#pragma GCC unroll 4
  for (int line = 0; line < kLines; ++line) prefetch(ahead.next + 64 * line);
  ahead.next += ahead.pace;
}

template <Precision kPrecision>
constexpr int kWeightBytes = kPrecision == Precision::int8   ? 1
                             : kPrecision == Precision::fp16 ? 2
                                                             : 4;

// One panel's bytes in one step of depth.
template <Precision kPrecision>
constexpr int kPanelStepBytes = kPanelColumns*(kPrecision == Precision::fp16 ? 2 : 4);

template <Precision kPrecision, int kRows, int kVectors, int kLines>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Product& product, int first_row, int column,
                                                   Lookahead& lookahead, StripRow* sums) {
  constexpr bool kInteger = kPrecision == Precision::int8;
  constexpr int kStepBytes = kPanelStepBytes<kPrecision>;
  const PackedWeights& weights = *product.weights;
  const std::ptrdiff_t row_bytes = weights.depth * (kInteger ? 1 : 4);
  const std::ptrdiff_t panel_bytes = weights.depth * kPanelColumns * kWeightBytes<kPrecision>;
  const std::byte* input = product.input + first_row * row_bytes;
  const std::byte* panel =
      weights.panels + column / kPanelColumns * panel_bytes + column % kPanelColumns * (kStepBytes / kPanelColumns);
  const auto weights_of = [&](int vector) {
    const int lane = vector * kLanes;
    return panel + lane / kPanelColumns * panel_bytes + lane % kPanelColumns * (kStepBytes / kPanelColumns);
  };

  Lookahead ahead = lookahead;
  Tile<std::conditional_t<kInteger, Ints, Floats>, kRows, kVectors> tile{};
  const std::byte* const end = input + row_bytes;
  do {
    advance<kLines>(ahead);
    if constexpr (kInteger) {
      tile.step([&](int vector) { return load<Ints>(weights_of(vector)); },
                [&](int row) { return splat_word(input + row * row_bytes); }, kAddCodes);
    } else {
      tile.step(
          [&](int vector) {
            return kPrecision == Precision::fp16 ? load_halves(weights_of(vector)) : load<Floats>(weights_of(vector));
          },
          [&](int row) { return splat(load<float>(input + row * row_bytes)); }, kAddProduct);
    }
    input += 4;
    panel += kStepBytes;
  } while (input != end);
  lookahead = ahead;

  const float* bias = weights.bias + column;
  const float* scales = weights.scales;
  const std::int32_t* weight_sums = weights.sums;
  const float* input_scales = product.input_scales;
  const int in_strip = (column - product.first_column) % kStripColumns;
  tile.for_each([&](int row, int vector, auto sum) {
    const int lane = vector * kLanes;
    if constexpr (kInteger) {
      const Ints exact = sum - load<Ints>(weight_sums + column + lane) * kInputOffset;
      const Floats scale = load<Floats>(scales + column + lane) * input_scales[first_row + row];
      store(sums[row] + in_strip + lane, fused(to_floats(exact), scale, load<Floats>(bias + lane)));
    } else {
      store(sums[row] + in_strip + lane, sum + load<Floats>(bias + lane));
    }
  });
}

template <Activation kActivation>
[[gnu::flatten]] void finish_rows(const PackedWeights& weights, const StripRow* sums, int rows, int width,
                                  HostRows output) {
  const bool gated = weights.gated;
  const bool residual = weights.residual;
  for (int row = 0; row < rows; ++row) {
    float* out = row_of(output, row);
    for (int at = 0; at < (gated ? width / 2 : width); at += kLanes) {
      const float* sum = sums[row] + (gated ? at + at / kPanelColumns * kPanelColumns : at);
      Floats value = activate<kActivation>(load<Floats>(sum));
      if (gated) value *= load<Floats>(sum + kPanelColumns);
      if (residual) value += load<Floats>(out + at);
      store(out + at, value);
    }
  }
}

void finish_strip(const Product& product, const StripRow* sums, int first_row, int rows, int column, int width) {
  constexpr decltype(&finish_rows<Activation::none>) kByActivation[] = {
      finish_rows<Activation::none>, finish_rows<Activation::gelu>, finish_rows<Activation::gelu_tanh>,
      finish_rows<Activation::silu>, finish_rows<Activation::relu>};
  const PackedWeights& weights = *product.weights;
  const HostRows output{row_of(product.output, first_row) + (weights.gated ? column / 2 : column),
                        product.output.stride};
  kByActivation[static_cast<int>(weights.activation)](weights, sums, rows, width, output);
}

template <Precision kPrecision, int kVectors>
void multiply_strip(const Product& product, int column, int width) {
  constexpr int kMostRows = kPrecision == Precision::int8 ? kIntegerTileRows : kFloatTileRows;
  constexpr int kTileStepBytes = kVectors * kLanes * kPanelStepBytes<kPrecision> / kPanelColumns;
  constexpr int kTileLines = (kTileStepBytes + 63) / 64;
  const PackedWeights& weights = *product.weights;
  const int tiles = (product.rows + kMostRows - 1) / kMostRows;
  const std::ptrdiff_t column_bytes = weights.depth * kWeightBytes<kPrecision>;
  Lookahead ahead{weights.panels + (column + width) * column_bytes, kTileStepBytes / tiles};

  alignas(64) StripRow sums[kMostRows];
  for (int tile = 0, row = 0; tile < tiles; ++tile) {
    // Even shares, since a tile of one or two rows waits for its loads.
    const int rows = (product.rows - row) / (tiles - tile);
    for (int at = column; at < column + width; at += kVectors * kLanes) {
      with_count<kMostRows>(rows, [&]<int kRows>() {
        if (ahead.pace <= 64) return multiply_tile<kPrecision, kRows, kVectors, 1>(product, row, at, ahead, sums);
        multiply_tile<kPrecision, kRows, kVectors, kTileLines>(product, row, at, ahead, sums);
      });
    }
    finish_strip(product, sums, row, rows, column, width);
    row += rows;
  }
}

template <Precision kPrecision>
void multiply_in(const Product& product) {
  int column = product.first_column;
  for (; column + kStripColumns <= product.end_column; column += kStripColumns) {
    multiply_strip<kPrecision, kTileVectors>(product, column, kStripColumns);
  }
  if (column < product.end_column) {
    multiply_strip<kPrecision, least(kTileVectors, kPanelPair / kLanes)>(product, column, kPanelPair);
  }
}

void multiply(const Product& product) {
  switch (product.weights->precision) {
    case Precision::int8:
      return multiply_in<Precision::int8>(product);
    case Precision::fp16:
      return multiply_in<Precision::fp16>(product);
    case Precision::fp32:
      return multiply_in<Precision::fp32>(product);
  }
}
