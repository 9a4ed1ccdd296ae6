#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// The int8 weights of one patch, each plus 128: [kPatchOutputs][kPatchInputs].
using Patch = std::array<std::uint8_t, kPatchWeights>;

// A layer's bank of int4 tables. Thirty-two weights are few enough to have a shape of their own, so the best of many
// tables fits them with half of the squared error that one table leaves.
class Int4Tables {
 public:
  using Table = std::array<std::uint8_t, kInt4Levels>;  // in rising order, each plus 128

  // Fits the tables to the samples by Lloyd's algorithm.
  Int4Tables(std::span<const Patch> samples, Workers& workers);

  const Table& operator[](int table) const { return tables_[table]; }
  int best_for(const Patch& patch) const { return kernels_.choose_table(errors_.data(), patch.data()); }
  // [value]: the index of the nearest level.
  const std::uint8_t* nearest_in(int table) const { return &nearest_[static_cast<std::size_t>(table) * kValues]; }

 private:
  static constexpr int kValues = 256;

  void index_levels();
  void move_levels_to_means(std::span<const Patch> samples, ThreadPool& pool);

  const Kernels& kernels_;
  std::array<Table, kInt4Tables> tables_{};
  std::vector<std::uint16_t> errors_;  // [value][table], squared
  std::vector<std::uint8_t> nearest_;  // [table][value]
};

}  // namespace quire::accel::cpu
