#pragma once

#include <span>
#include <vector>

#include "accel/panel_matrix.h"
#include "base/pages.h"

namespace quire::accel {

// An fp32 layer of a network that is too small for a backend. It runs on the calling thread, and threads may share it.
class SmallLinear {
 public:
  // `weights` is [outputs][inputs], with a multiple of 8 inputs. `bias` may be empty.
  SmallLinear(Isa isa, int inputs, std::span<const float> weights, std::span<const float> bias, Activation activation);

  int inputs() const { return shape_.depth; }
  // The outputs, and after them the zeros that the kernels write too.
  int columns() const { return shape_.columns; }

  // From [rows][inputs()] to [rows][columns()].
  std::vector<float> apply(std::span<const float> input) const;

 private:
  VectorMath math_;
  PanelMatrix::Shape shape_;
  Pages memory_;
  PanelMatrix weights_;
  Activation activation_;
  std::vector<float> bias_;
};

}  // namespace quire::accel
