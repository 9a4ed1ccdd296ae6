#pragma once

#include <vector>

#include "accel/board/queue.h"
#include "accel/cpu/workers.h"

namespace quire::accel::board {

// A linear layer whose fp16 weights stay on the device.
class ResidentLinear : public Linear {
 public:
  ResidentLinear(const LinearSpec& spec, Queue& queue, cpu::Workers& workers);

  // Packs the input once and records every part after it. With `separately`, each projection of an ungated layer
  // packs the input for itself and is a submission of its own.
  void record(Queue& queue, Rows input, Rows output, bool separately) const;

 private:
  // Consecutive outputs of one part, within one binding.
  struct Slab {
    Range panels;
    int first_output;
    int outputs;
  };
  using Part = std::vector<Slab>;

  // As the shaders of the same names declare them.
  struct Packing {
    int columns, stride, window, row_step, depth, normalised, centred;
    float epsilon;
  };
  struct Epilogue {
    int output_stride, factor_stride;
    Activation activation;
    int residual;
  };
  struct Operands {
    int rows;
    Range input;
    Range output;
    Range factors;
  };

  void record_pass(Queue& queue, Rows input, Rows output, bool separately) const;
  void project(Queue& queue, const Part& part, const Operands& operands, Epilogue epilogue) const;

  Packing packing_;
  Range norm_;
  std::vector<Part> parts_;
  int outputs_;
  Activation activation_;
  bool gated_;
  bool residual_;
};

}  // namespace quire::accel::board
