#pragma once

#include <optional>

#include "accel/cpu/weight_arena.h"
#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// A linear layer in the kernels' layout, and the way its work is split among threads.
class PackedLinear : public Linear {
 public:
  PackedLinear(const LinearSpec& spec, execution::Precision precision, Workers& workers, WeightArena& arena);

  static Bytes bytes_for(const LinearSpec& spec, execution::Precision precision);
  static Bytes scratch_bytes_for(const LinearSpec& spec, execution::Precision precision, int threads);

  // A thread that has done its share prefetches the start of its share of `next`, unless that is null.
  void apply(Workers& workers, HostRows input, int rows, HostRows output, const PackedLinear* next) const;

 private:
  class Inputs;

  void prepare_row(const Workers& workers, HostRows input, int row, float* joined, const Inputs& inputs,
                   int slot) const;
  void split_rows(Workers& workers, HostRows input, int rows, HostRows output) const;
  void split_columns(Workers& workers, HostRows input, int rows, HostRows output, const PackedLinear* next) const;

  PackedWeights weights_;
  const float* input_factors_;  // [depth]: what each channel is multiplied by before it is rounded
  std::optional<Norm> norm_;
  int input_columns_;
  int window_;
  int step_;
};

}  // namespace quire::accel::cpu
