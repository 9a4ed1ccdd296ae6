#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "accel/backend.h"
#include "base/pages.h"

namespace quire::models {

// Rows [first, end) of a signal, counted from the start of the utterance. Rows outside the utterance are zero.
struct RowSpan {
  int first = 0;
  int end = 0;

  int size() const { return std::max(0, end - first); }
  RowSpan widened(int rows) const { return {first - rows, end + rows}; }
  RowSpan within(RowSpan bounds) const { return {std::max(first, bounds.first), std::min(end, bounds.end)}; }
};

// A convolution over time. One that is transposed has `phases` outputs for each input row, and each phase is an
// ordinary convolution with taps of its own.
struct Filter {
  int id = 0;  // in PackedFilters
  int inputs = 0;
  int outputs = 0;
  int taps = 1;  // of one phase
  int dilation = 1;
  int reach = 0;  // rows from the first tap to the one that a row is centred on
  int phases = 1;
  int padding = 0;  // of a transposed one, in output rows

  // The input row under the first tap, counted from the row that the phase belongs to.
  int first_tap_of(int phase) const { return (phase + padding) / phases - reach; }
  // `output` is widened to whole input rows.
  RowSpan whole_phases_of(RowSpan output) const;
  RowSpan input_for(RowSpan output) const;
};

// Where a filter's weights lie in its stored tensor.
struct FilterSpec {
  static constexpr std::ptrdiff_t kZero = -1;

  Filter filter;
  accel::Matrix stored;
  // The index of the first tap among the stored values, or kZero where an output does not depend on an input.
  std::function<std::ptrdiff_t(int phase, int output, int input)> first_tap;
  int tap_stride = 1;
  float factor = 1;         // of the weights
  std::vector<float> bias;  // [outputs]
};

// The weights of all of a network's filters, in the order in which the kernel reads them.
class PackedFilters {
 public:
  static Bytes bytes_for(const std::vector<FilterSpec>& specs, execution::Precision precision);

  // `precision` is fp16 or fp32.
  PackedFilters(const std::vector<FilterSpec>& specs, execution::Precision precision, const accel::VectorMath& math,
                accel::ThreadPool& threads);

  bool are_halves() const { return weight_bytes_ == 2; }
  // Both are for one plane of outputs.
  const std::byte* weights(const Filter& filter, int phase, int plane) const;
  const float* bias(const Filter& filter, int plane) const;

 private:
  void pack(const FilterSpec& spec, const accel::VectorMath& math, accel::ThreadPool& threads);

  int weight_bytes_;
  Pages memory_;
  std::vector<std::byte*> starts_;  // [filter]: its bias, and then its panels as [phase][plane]
};

// How many planes a signal of so many channels has.
int planes_for(int channels);

}  // namespace quire::models
