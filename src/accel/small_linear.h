#pragma once

#include <span>
#include <vector>

#include "accel/cpu/kernels.h"

namespace quire::accel {

// An fp32 layer of a network that is too small for a backend. It runs on the calling thread, and threads may share it.
class SmallLinear {
 public:
  // `weights` is [outputs][inputs], with a multiple of 8 inputs. `bias` may be empty.
  SmallLinear(Isa isa, int inputs, std::span<const float> weights, std::span<const float> bias, Activation activation);

  int inputs() const { return inputs_; }
  // The outputs, and after them the zeros that the kernels write too.
  int columns() const { return columns_; }

  // From [rows][inputs()] to [rows][columns()].
  std::vector<float> apply(std::span<const float> input) const;

 private:
  struct alignas(64) PanelRow {
    float outputs[cpu::kPanelColumns];
  };

  const cpu::Kernels& kernels_;
  int inputs_;
  int columns_;
  int plane_rows_;
  Activation activation_;
  std::vector<PanelRow> planes_;  // as in cpu::PackedWeights
  std::vector<float> bias_;
};

}  // namespace quire::accel
