#pragma once

// Rows times packed weights, in strips of columns: tiles fill a strip's sums, and the epilogue follows while they are
// hot.

#include "accel/cpu/kernels/nibbles.h"
#include "accel/cpu/kernels/quantize.h"
#include "accel/cpu/kernels/tile.h"

using execution::Precision;

constexpr int kStripColumns = 64;
constexpr int kFloatTileRows = 6;
// Looking up an int4 weight takes registers too.
constexpr int kInt4TileRows = least(kIntegerTileRows, 4);
// With more rows than this, int4 weights are expanded once and then multiplied as int8.
constexpr int kMostInt4Rows = 2 * kInt4TileRows;
using StripRow = float[kStripColumns];

constexpr int kSpanSteps = kSpan / 4;

// A lone tile uses each line once, so it need only be on its way: this many bytes ahead.
constexpr int kLoneTileLead = 768;

// While one strip is multiplied, the next comes from memory at an even pace: `pace` bytes of each plane for each span.
struct Lookahead {
  const std::byte* next;
  std::ptrdiff_t plane_bytes;
  int pace;
};

template <int kLines>
[[gnu::always_inline]] inline void advance(Lookahead& ahead) {
#pragma GCC unroll 32
  for (int line = 0; line < kLines * kPlanes; ++line)
    prefetch(ahead.next + line % kPlanes * ahead.plane_bytes + line / kPlanes * 64);
  ahead.next += ahead.pace;
}

// One panel's bytes in one step of depth.
template <Precision kPrecision>
constexpr int kPanelStepBytes = kPanelColumns*(kPrecision == Precision::fp16 ? 2 : 4);

// And in kSpanSteps of them.
template <Precision kPrecision>
constexpr int kPanelSpanBytes =
    kPrecision == Precision::int4 ? kInt4SpanBytes : kSpanSteps* kPanelStepBytes<kPrecision>;

template <Precision kPrecision>
constexpr bool kIsInteger = kPrecision == Precision::int8 || kPrecision == Precision::int4;

template <Precision kPrecision>
std::ptrdiff_t panel_bytes(const PackedWeights& weights) {
  constexpr int kInputsPerSpan = kIsInteger<kPrecision> ? kSpan : kSpanSteps;
  return std::ptrdiff_t{weights.depth} / kInputsPerSpan * kPanelSpanBytes<kPrecision>;
}

template <Precision kPrecision>
const std::byte* panel_of(const PackedWeights& weights, unsigned panel) {
  return weights.planes + panel % kPlanes * weights.plane_bytes + panel / kPlanes * panel_bytes<kPrecision>(weights);
}

// What turns a vector of integer sums into outputs.
struct ColumnScales {
  Ints offsets;
  Floats scales;
  Floats bias;

  static ColumnScales at(const PackedWeights& weights, int column) {
    return {load<Ints>(weights.sums + column) * kInputOffset, load<Floats>(weights.scales + column),
            load<Floats>(weights.bias + column)};
  }
  Floats apply(Ints sum, float input_scale) const {
    return fused(to_floats(sum - offsets), scales * input_scale, bias);
  }
};

template <Precision kPrecision, int kRows, int kVectors, int kLines>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Product& product, int first_row, int column,
                                                   Lookahead& lookahead, StripRow* sums) {
  constexpr bool kInteger = kIsInteger<kPrecision>;
  constexpr int kStepBytes = kPanelStepBytes<kPrecision>;
  constexpr int kColumnBytes = kStepBytes / kPanelColumns;
  constexpr int kPanels = (kVectors * kLanes + kPanelColumns - 1) / kPanelColumns;
  const PackedWeights& weights = *product.weights;
  const std::byte* tables = weights.tables;
  const std::ptrdiff_t row_bytes = kInteger ? coded_row_stride(weights.depth) : weights.depth * 4;
  const std::byte* input = product.input + first_row * row_bytes;
  const std::byte* const end = input + weights.depth * (kInteger ? 1 : 4);
  const std::byte* starts = end;
  const int first_lane = kVectors * kLanes < kPanelColumns ? column % kPanelColumns : 0;
  const std::byte* panels[kPanels];
#pragma GCC unroll 4
  for (unsigned index = 0; index < kPanels; ++index) {
    panels[index] = panel_of<kPrecision>(weights, column / kPanelColumns + index);
    if constexpr (kPrecision != Precision::int4) panels[index] += first_lane * kColumnBytes;
  }
  const auto weights_of = [&](int step, int vector) {
    return panels[vector * kLanes / kPanelColumns] + step * kStepBytes + vector * kLanes % kPanelColumns * kColumnBytes;
  };

  Lookahead ahead = lookahead;
  Tile<std::conditional_t<kInteger, Ints, Floats>, kRows, kVectors> tile;
  tile.clear();
  do {
    advance<kLines>(ahead);
    if constexpr (kPrecision == Precision::int4) {
      const auto looked_up = [&](int pair, int vector) {
        return load_int4(tables, panels[vector * kLanes / kPanelColumns], pair,
                         first_lane + vector * kLanes % kPanelColumns);
      };
      add_span_in_pairs(tile, looked_up, input, starts, row_bytes);
    } else if constexpr (kInteger) {
      add_span(
          tile, [&](int step, int vector) { return load<Ints>(weights_of(step, vector)); }, input, starts, row_bytes);
    } else {
#pragma GCC unroll 1
      for (std::ptrdiff_t step = 0; step < kSpanSteps; ++step) {
        tile.step(
            [&](int vector) {
              return kPrecision == Precision::fp16 ? load_halves(weights_of(step, vector))
                                                   : load<Floats>(weights_of(step, vector));
            },
            [&](int row) { return splat(load<float>(input + row * row_bytes + 4 * step)); }, kAddProduct);
      }
    }
    input += 4 * kSpanSteps;
    starts += 4;
#pragma GCC unroll 4
    for (const std::byte*& panel : panels) panel += kPanelSpanBytes<kPrecision>;
  } while (input != end);
  lookahead = ahead;

  // A copy, whose pointers the stores below cannot change.
  const PackedWeights layer = weights;
  const float* input_scales = product.input_scales;
  const int in_strip = (column - product.first_column) % kStripColumns;
  tile.for_each([&](int row, int vector, auto sum) {
    const int lane = vector * kLanes;
    if constexpr (kInteger) {
      store(sums[row] + in_strip + lane,
            ColumnScales::at(layer, column + lane).apply(sum, input_scales[first_row + row]));
    } else {
      store(sums[row] + in_strip + lane, sum + load<Floats>(layer.bias + column + lane));
    }
  });
}

template <Activation kActivation>
[[gnu::flatten, gnu::noinline]] void finish_rows(const PackedWeights& weights, const StripRow* sums, int rows,
                                                 int width, HostRows output) {
  const bool gated = weights.gated;
  const bool residual = weights.residual;
  for (int row = 0; row < rows; ++row) {
    float* out = row_of(output, row);
    for (int at = 0; at < (gated ? width / 2 : width); at += kLanes) {
      const float* sum = sums[row] + (gated ? at + at / kPanelColumns * kPanelColumns : at);
      Floats value = activate<kActivation>(load<Floats>(sum));
      if (gated) value *= gated_part<kActivation>(load<Floats>(sum + kPanelColumns));
      if (residual) value += load<Floats>(out + at);
      store(out + at, value);
    }
  }
}

// Calls body.operator()<activation>().
template <typename Body>
void with_activation(Activation activation, const Body& body) {
  switch (activation) {
    case Activation::none:
      return body.template operator()<Activation::none>();
    case Activation::gelu:
      return body.template operator()<Activation::gelu>();
    case Activation::gelu_tanh:
      return body.template operator()<Activation::gelu_tanh>();
    case Activation::silu:
      return body.template operator()<Activation::silu>();
    case Activation::relu:
      return body.template operator()<Activation::relu>();
    case Activation::clamped_swiglu:
      return body.template operator()<Activation::clamped_swiglu>();
  }
}

// A gated layer has one output for two columns.
int outputs_of(const PackedWeights& weights, int columns) { return weights.gated ? columns / 2 : columns; }

HostRows output_at(const Product& product, int row, int column) {
  return {row_of(product.output, row) + outputs_of(*product.weights, column), product.output.stride};
}

void finish_strip(const Product& product, const StripRow* sums, int first_row, int rows, int column, int width) {
  with_activation(product.weights->activation, [&]<Activation kActivation>() {
    finish_rows<kActivation>(*product.weights, sums, rows, width, output_at(product, first_row, column));
  });
}

// The epilogue's few lines would each stall it. They have the whole strip's time to arrive.
[[gnu::always_inline]] inline void prefetch_epilogue(const Product& product, int column, int width) {
  const PackedWeights& weights = *product.weights;
  for (int at = column; at < column + width; at += kPanelColumns) {
    __builtin_prefetch(weights.bias + at);
    __builtin_prefetch(weights.scales + at);
    if constexpr (kInputOffset != 0) __builtin_prefetch(weights.sums + at);
  }
}

// A strip's tiles share the kSpanLines that each span asks for, since asking for a line twice costs time.
template <Precision kPrecision, int kRows, int kVectors, int kSpanLines>
auto tile_for(const Product& product, int tiles) {
  if constexpr (kRows <= 2) {
    if (product.stream_prefetch != StreamPrefetch::all) return multiply_tile<kPrecision, kRows, kVectors, 0>;
  } else {
    if (tiles >= kSpanLines) return multiply_tile<kPrecision, kRows, kVectors, 1>;
    if (tiles >= 3) return multiply_tile<kPrecision, kRows, kVectors, (kSpanLines + 2) / 3>;
  }
  return multiply_tile<kPrecision, kRows, kVectors, kSpanLines>;
}

template <Precision kPrecision, int kWidth>
void multiply_strip(const Product& product, int column) {
  constexpr int kMostRows = kPrecision == Precision::int4   ? kInt4TileRows
                            : kPrecision == Precision::int8 ? kIntegerTileRows
                                                            : kFloatTileRows;
  const PackedWeights& weights = *product.weights;
  const int tiles = (product.rows + kMostRows - 1) / kMostRows;
  const std::ptrdiff_t stride = panel_bytes<kPrecision>(weights);
  Lookahead ahead{.next = weights.planes + column / kStripColumns * stride + (tiles == 1 ? kLoneTileLead : stride),
                  .plane_bytes = weights.plane_bytes};
  const bool is_expanded = product.next_int4 != nullptr;
  if (is_expanded) ahead = {.next = product.next_int4, .plane_bytes = product.int4_plane_bytes};

  prefetch_epilogue(product, column, kWidth);

  alignas(64) StripRow sums[kMostRows];
  for (int tile = 0, row = 0; tile < tiles; ++tile) {
    // Even shares, since a tile of one or two rows waits for its loads.
    const int rows = (product.rows - row) / (tiles - tile);
    for (int at = row; at < row + rows; ++at)
      prefetch_floats(output_at(product, at, column).data, outputs_of(weights, kWidth));
    with_count<kMostRows>(rows, [&]<int kRows>() {
      // Few rows leave registers for more columns.
      constexpr int kVectors = least(kWidth / kLanes, kRows <= 2 && kTileVectors == 2 ? 8 / kRows : kTileVectors);
      constexpr int kSpanBytes = kPanelSpanBytes<kPrecision> * kVectors * kLanes / kStripColumns;
      ahead.pace = (is_expanded ? kInt4SpanBytes * kVectors * kLanes / kStripColumns : kSpanBytes) / tiles;
      const auto multiply = tile_for<kPrecision, kRows, kVectors, (kSpanBytes + 63) / 64>(product, tiles);
      for (int at = column; at < column + kWidth; at += kVectors * kLanes) multiply(product, row, at, ahead, sums);
    });
    finish_strip(product, sums, row, rows, column, kWidth);
    row += rows;
  }
}

template <Precision kPrecision>
void multiply_in(const Product& product) {
  int column = product.first_column;
  for (; column + kStripColumns <= product.end_column; column += kStripColumns) {
    multiply_strip<kPrecision, kStripColumns>(product, column);
  }
  if (column < product.end_column) multiply_strip<kPrecision, kPanelPair>(product, column);
}

// Gives each strip of int4 weights to multiply_int8, as a layer of its own in the product's scratch.
void multiply_expanded(const Product& product, void (*multiply_int8)(const Product&)) {
  const PackedWeights& weights = *product.weights;
  PackedWeights strip = weights;
  strip.precision = Precision::int8;
  strip.planes = product.scratch;
  strip.plane_bytes = expanded_plane_bytes(weights.depth);
  Product part = product;
  part.weights = &strip;
  part.first_column = 0;
  part.int4_plane_bytes = weights.plane_bytes;
  for (int column = product.first_column; column < product.end_column; column += kStripColumns) {
    part.end_column = least(kStripColumns, product.end_column - column);
    for (int panel = 0; panel < part.end_column / kPanelColumns; ++panel) {
      expand_int4_panel(weights.tables, panel_of<Precision::int4>(weights, column / kPanelColumns + panel),
                        weights.depth, product.scratch + panel * strip.plane_bytes);
    }
    strip.bias = weights.bias + column;
    strip.scales = weights.scales + column;
    strip.sums = weights.sums + column;
    part.output = output_at(product, 0, column);
    part.next_int4 = weights.planes + (column / kStripColumns + 1) * panel_bytes<Precision::int4>(weights);
    multiply_int8(part);
  }
}

void multiply(const Product& product) {
  switch (product.weights->precision) {
    case Precision::int4:
      if (product.rows > kMostInt4Rows) return multiply_expanded(product, multiply_in<Precision::int8>);
      return multiply_in<Precision::int4>(product);
    case Precision::int8:
      return multiply_in<Precision::int8>(product);
    case Precision::fp16:
      return multiply_in<Precision::fp16>(product);
    case Precision::fp32:
      return multiply_in<Precision::fp32>(product);
  }
}
