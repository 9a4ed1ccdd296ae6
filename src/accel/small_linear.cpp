#include "accel/small_linear.h"

#include "base/arithmetic.h"

namespace quire::accel {

SmallLinear::SmallLinear(Isa isa, int inputs, std::span<const float> weights, std::span<const float> bias,
                         Activation activation)
    : math_(isa),
      shape_{.columns = round_up(static_cast<int>(weights.size()) / inputs, PanelMatrix::kColumnStep), .depth = inputs},
      memory_(shape_.bytes()),
      weights_(shape_, memory_.data()),
      activation_(activation),
      bias_(bias.begin(), bias.end()) {
  bias_.resize(columns());
  std::vector<float> of_input(columns());  // [output]: one input's weights
  for (int input = 0; input < inputs; ++input) {
    for (std::size_t at = input; at < weights.size(); at += inputs) of_input[at / inputs] = weights[at];
    weights_.set_depth(math_, input, of_input.data());
  }
}

std::vector<float> SmallLinear::apply(std::span<const float> input) const {
  std::vector<float> output(input.size() / inputs() * columns());
  weights_.multiply(math_, input, {0, columns()}, {output.data(), columns()},
                    {.bias = bias_.data(), .activation = activation_});
  return output;
}

}  // namespace quire::accel
