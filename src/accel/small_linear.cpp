#include "accel/small_linear.h"

#include "base/arithmetic.h"

namespace quire::accel {

SmallLinear::SmallLinear(Isa isa, int inputs, std::span<const float> weights, std::span<const float> bias,
                         Activation activation)
    : kernels_(cpu::kernels_for(isa)),
      inputs_(inputs),
      columns_(round_up(static_cast<int>(weights.size()) / inputs, cpu::kPanelPair)),
      plane_rows_(divide_up(columns_, cpu::kPlanes * cpu::kPanelColumns) * inputs),
      activation_(activation),
      planes_(static_cast<std::size_t>(cpu::kPlanes) * plane_rows_),
      bias_(bias.begin(), bias.end()) {
  bias_.resize(columns_);
  for (int index = 0; index < std::ssize(weights); ++index) {
    const int output = index / inputs;
    const int panel = output / cpu::kPanelColumns;
    const int first_row = panel % cpu::kPlanes * plane_rows_ + panel / cpu::kPlanes * inputs;
    planes_[first_row + index % inputs].outputs[output % cpu::kPanelColumns] = weights[index];
  }
}

std::vector<float> SmallLinear::apply(std::span<const float> input) const {
  const cpu::PackedWeights weights{.precision = execution::Precision::fp32,
                                   .depth = inputs_,
                                   .columns = columns_,
                                   .planes = reinterpret_cast<const std::byte*>(planes_.data()),
                                   .plane_bytes = plane_rows_ * std::ptrdiff_t{sizeof(PanelRow)},
                                   .bias = bias_.data(),
                                   .activation = activation_};
  const int rows = static_cast<int>(input.size()) / inputs_;
  std::vector<float> output(static_cast<std::size_t>(rows) * columns_);
  kernels_.multiply({.weights = &weights,
                     .input = reinterpret_cast<const std::byte*>(input.data()),
                     .rows = rows,
                     .first_column = 0,
                     .end_column = columns_,
                     .output = {output.data(), columns_}});
  return output;
}

}  // namespace quire::accel
