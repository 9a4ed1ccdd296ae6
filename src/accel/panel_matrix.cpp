#include "accel/panel_matrix.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"

namespace quire::accel {
namespace {

constexpr std::array<float, PanelMatrix::kMostColumns> kNoBias{};

int element_bytes(PanelMatrix::Shape shape) { return shape.precision == execution::Precision::fp16 ? 2 : 4; }

std::ptrdiff_t bytes_of_panel(PanelMatrix::Shape shape) {
  return std::ptrdiff_t{shape.depth} * cpu::kPanelColumns * element_bytes(shape);
}

std::ptrdiff_t bytes_of_plane(PanelMatrix::Shape shape) {
  return divide_up(shape.columns, cpu::kPlanes * cpu::kPanelColumns) * bytes_of_panel(shape) + cpu::kStaggerBytes;
}

}  // namespace

Bytes PanelMatrix::Shape::bytes() const { return cpu::kPlanes * bytes_of_plane(*this); }

std::byte* PanelMatrix::bytes_at(int column) const {
  const int panel = column / kPanelColumns;
  return memory_ + panel % cpu::kPlanes * bytes_of_plane(shape_) + panel / cpu::kPlanes * bytes_of_panel(shape_);
}

void PanelMatrix::set_depth(const VectorMath& math, int index, const float* values) const {
  const std::ptrdiff_t offset = std::ptrdiff_t{index} * kPanelColumns;
  for (int column = 0; column < shape_.columns; column += kPanelColumns) {
    if (shape_.precision == execution::Precision::fp16) {
      math.narrow_to_halves({values + column, kPanelColumns},
                            reinterpret_cast<std::uint16_t*>(bytes_at(column)) + offset);
    } else {
      std::copy_n(values + column, kPanelColumns, panel_at(column) + offset);
    }
  }
}

void PanelMatrix::multiply(const VectorMath& math, std::span<const float> input, Columns columns, HostRows output,
                           const Epilogue& epilogue) const {
  const cpu::PackedWeights weights{.precision = shape_.precision,
                                   .depth = shape_.depth,
                                   .columns = shape_.columns,
                                   .planes = memory_,
                                   .plane_bytes = bytes_of_plane(shape_),
                                   .bias = epilogue.bias != nullptr ? epilogue.bias : kNoBias.data(),
                                   .activation = epilogue.activation,
                                   .residual = epilogue.adds};
  math.kernels_.multiply({.weights = &weights,
                          .input = reinterpret_cast<const std::byte*>(input.data()),
                          .rows = static_cast<int>(input.size()) / shape_.depth,
                          .first_column = columns.first,
                          .end_column = columns.end,
                          .output = output});
}

}  // namespace quire::accel
