#pragma once

#include <vector>

#include "accel/board/device/queue.h"
#include "accel/board/linear/weight_format.h"
#include "accel/cpu/workers.h"

namespace quire::accel::board {

// A linear layer whose weights stay on the device.
class ResidentLinear : public Linear {
 public:
  struct Manner {
    // Each projection of an ungated layer packs the input for itself, and is a submission of its own.
    bool separately = false;
    // What rounding the input lost is multiplied too.
    bool refined = false;
  };

  ResidentLinear(const LinearSpec& spec, execution::Precision precision, Queue& queue, cpu::Workers& workers);

  // Packs the input once and records every part after it.
  void record(Queue& queue, Rows input, Rows output, Manner manner) const;
  // Each row of the output gets the weights of one output, whose number is in `wanted`. For a layer with no norm.
  void record_gather(Queue& queue, const Range& wanted, Rows output, bool adds) const;

 private:
  // Consecutive outputs of one part, within one binding.
  struct Slab {
    Range panels;
    int first_output;
    int outputs;
  };
  struct Part {
    WeightFormat format;
    PanelLayout layout;
    std::vector<Slab> slabs;
  };

  // As the shaders declare them.
  struct Packing {
    int columns, stride, window, row_step, depth, normalised, centred;
    float epsilon;
    int mixed_parts, passes;
  };
  struct Epilogue {
    int output_stride, factor_stride;
    Activation activation;
    int residual;
  };
  struct Operands {
    int rows;
    int depth;  // of all passes
    Range input;
    Range output;
    Range factors;
  };

  bool takes_floats() const { return parts_.front().format.is_halves(); }
  void record_pass(Queue& queue, Rows input, Rows output, Manner manner) const;
  static void project(Queue& queue, const Part& part, const Operands& operands, Epilogue epilogue);

  Packing packing_;
  Range affine_;  // a gain and a bias for each input: the norm's, times the balance's factors
  std::vector<Part> parts_;
  int outputs_;
  Activation activation_;
  bool gated_;
  bool residual_;
};

}  // namespace quire::accel::board
