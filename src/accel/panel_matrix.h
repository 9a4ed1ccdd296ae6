#pragma once

#include <cstddef>
#include <span>

#include "accel/vector_math.h"

namespace quire::accel {

// A matrix of [columns][depth] floats or halves, laid out for the product kernels in memory that it does not own.
class PanelMatrix {
 public:
  static constexpr int kPanelColumns = cpu::kPanelColumns;
  // What the columns and the depth are multiples of.
  static constexpr int kColumnStep = cpu::kPanelPair;
  static constexpr int kDepthStep = 8;
  static constexpr int kMostColumns = 1024;

  struct Shape {
    int columns;
    int depth;
    execution::Precision precision = execution::Precision::fp32;

    Bytes bytes() const;
  };

  // `memory` starts on a cache line.
  PanelMatrix(Shape shape, std::byte* memory) : shape_(shape), memory_(memory) {}

  // Of a matrix of floats: the panel that starts at that column, [depth][kPanelColumns].
  float* panel_at(int column) const { return reinterpret_cast<float*>(bytes_at(column)); }
  // Sets one step of depth in every column.
  void set_depth(const VectorMath& math, int index, const float* values) const;

  struct Columns {
    int first;  // both are multiples of kColumnStep
    int end;
  };
  // output (= or +=) activation(product + bias)
  struct Epilogue {
    const float* bias = nullptr;  // [columns]; may be null if there are at most kMostColumns
    Activation activation = Activation::none;
    bool adds = false;
  };
  // `input` is [rows][depth]. The products of each row go to the same columns of `output`.
  void multiply(const VectorMath& math, std::span<const float> input, Columns columns, HostRows output,
                const Epilogue& epilogue) const;

 private:
  std::byte* bytes_at(int column) const;

  Shape shape_;
  std::byte* memory_;
};

}  // namespace quire::accel
