#pragma once

#include <optional>

#include "accel/cpu/packed_section.h"
#include "accel/cpu/weight_arena.h"

namespace quire::accel::cpu {

// A linear layer in the kernels' layout, and the way its work is split among threads.
class PackedLinear : public Linear {
 public:
  // Takes the layer's memory, and reads no weight.
  PackedLinear(const LinearSpec& spec, execution::Precision precision, WeightArena& arena);
  void pack(const LinearSpec& spec, execution::Precision precision, Workers& workers);
  std::span<std::byte> memory() override { return memory_; }

  static Bytes bytes_for(const LinearSpec& spec, execution::Precision precision);
  static Bytes scratch_bytes_for(const LinearSpec& spec, execution::Precision precision, int threads);

  // A thread that has done its share prefetches the start of its share of `next`, unless that is null.
  void apply(Workers& workers, HostRows input, int rows, HostRows output, const PackedLinear* next) const;
  // As Backend::refined_linear().
  void apply_refined(Workers& workers, HostRows input, int rows, HostRows output) const;
  // As Backend::linear_on_thread().
  void apply_on_thread(Workers& workers, int thread, HostRows input, int rows, HostRows output) const;
  // As Backend::grouped_linear().
  static void apply_grouped(Workers& workers, std::span<const RowGroup> groups, std::span<const int> sources,
                            HostRows input, HostRows output);

 private:
  struct Inputs;

  const PackedWeights& first_weights() const { return sections_.front().weights(); }
  int column_tasks(int threads) const;
  int first_column(int task, int tasks) const { return task * (columns_ / kPanelPair) / tasks * kPanelPair; }
  PrefetchRange start_of_task(int task, int tasks) const;

  void prepare_row(const Workers& workers, HostRows input, int row, float* joined, const Inputs& inputs,
                   int slot) const;
  void multiply(const Kernels& kernels, const Inputs& inputs, int first, int end, HostRows output,
                std::byte* scratch) const;
  // On one thread: at most kMostRowsPerTask rows, whose inputs are rows source_of(index), in one of several equal
  // shares of the columns.
  template <typename Source>
  void apply_alone(Workers& workers, int thread, HostRows input, int rows, const Source& source_of, int share,
                   int shares, HostRows output) const;
  void split_rows(Workers& workers, HostRows input, int rows, HostRows output) const;
  void split_columns(Workers& workers, HostRows input, int rows, HostRows output, const PackedLinear* next) const;

  std::span<std::byte> memory_;
  std::vector<PackedSection> sections_;  // side by side
  int columns_ = 0;
  bool on_grid_;
  Bytes input_bytes_;      // of one prepared row
  Bytes expansion_bytes_;  // of each thread's scratch
  std::optional<Norm> norm_;
  int input_columns_;
  int window_;
  int step_;
};

}  // namespace quire::accel::cpu
