#pragma once

// Coded rows times int8 weights on AMX, in blocks of up to 32 rows and one pair of panels. The tile unit and the vector
// units work side by side: each step of a block's depth also finishes a few rows of the block before it.

#include "accel/cpu/kernels/amx_registers.h"
#include "accel/cpu/kernels/multiply.h"

using PairSums = Ints[2];

// The rows of a block that still await their epilogue.
template <Activation kActivation>
struct PendingRows {
  int count = 0;
  const PairSums* sums = nullptr;
  const float* input_scales = nullptr;
  HostRows output{};
  ColumnScales left{};
  ColumnScales right{};

  void finish(int rows, bool gated, bool residual) {
    for (rows = least(rows, count); rows > 0; --rows, --count, ++sums, ++input_scales, output.data += output.stride) {
      const auto write = [&](float* to, Floats value) { store(to, residual ? value + load<Floats>(to) : value); };
      const Floats first = activate<kActivation>(left.apply((*sums)[0], *input_scales));
      const Floats second = right.apply((*sums)[1], *input_scales);
      if (gated) {
        write(output.data, first * gated_part<kActivation>(second));
      } else {
        write(output.data, first);
        write(output.data + kLanes, activate<kActivation>(second));
      }
    }
  }
};

template <Activation kActivation>
[[gnu::flatten]] void multiply_blocks(const Product& product) {
  constexpr int kTileBytes = kTileDepth * kPanelColumns;
  const PackedWeights weights = *product.weights;
  const std::ptrdiff_t row_bytes = coded_row_stride(weights.depth);
  const int steps = weights.depth / kTileDepth;
  const int blocks = (product.rows + 2 * kTileRows - 1) / (2 * kTileRows);
  const int height = (product.rows + 2 * blocks - 1) / (2 * blocks);
  const int rows_per_step = (2 * height + steps - 1) / steps;
  const int lines_per_step = (kTileBytes / 64 + blocks - 1) / blocks;
  const TileRegisters registers(height);

  PairSums sums[2 * kTileRows];
  PendingRows<kActivation> pending;
  for (int column = product.first_column; column < product.end_column; column += kPanelPair) {
    const std::byte* panel = panel_of<Precision::int8>(weights, column / kPanelColumns);
    const std::byte* ahead = panel_of<Precision::int8>(weights, column / kPanelColumns + 2);
    const int lines = column + kPanelPair < product.end_column ? lines_per_step : 0;
    prefetch_epilogue(product, column, kPanelPair);
    for (int block = 0; block < blocks; ++block) {
      // A block is at least `height` rows. Where it is less than twice that, its two tiles overlap.
      const int first = block * product.rows / blocks;
      const int rows = (block + 1) * product.rows / blocks - first;
      const std::byte* upper = product.input + first * row_bytes;
      const std::byte* lower = upper + (rows - height) * row_bytes;
      const HostRows output = output_at(product, first, column);

      clear_square();
      for (std::ptrdiff_t step = 0, row = 0; step < steps; ++step) {
        const std::byte* tile = panel + step * kTileBytes;
        add_to_square<UnsignedSide::left>({upper + step * kTileDepth, lower + step * kTileDepth, row_bytes},
                                          {tile, tile + weights.plane_bytes, 64});
        for (int line = 0; line < lines; ++line, ahead += 64) {
          prefetch(ahead);
          prefetch(ahead + weights.plane_bytes);
        }
        for (const int end = least(row + rows_per_step, rows); row < end; ++row) {
          prefetch_floats(row_of(output, row), outputs_of(weights, kPanelPair));
        }
        pending.finish(rows_per_step, weights.gated, weights.residual);
      }
      store_square(sums[0], sums[rows - height], sizeof(PairSums));
      pending = {rows,
                 sums,
                 product.input_scales + first,
                 output,
                 ColumnScales::at(weights, column),
                 ColumnScales::at(weights, column + kPanelColumns)};
    }
  }
  pending.finish(pending.count, weights.gated, weights.residual);
}

void multiply_on_tiles(const Product& product) {
  with_activation(product.weights->activation,
                  [&]<Activation kActivation>() { multiply_blocks<kActivation>(product); });
}
