#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "models/vits/filter.h"

// A forward pass over signals, as a list of steps between which it can pause. Building the list computes nothing, and
// tells what the pass will cost and what scratch it needs.
namespace quire::models {

inline constexpr int kSignalSlots = 7;
using SlotSizes = std::array<Bytes, kSignalSlots>;

// Activations in one slot of the scratch, as [planes][rows][channels of a plane]. The channels that only fill the last
// plane are zero.
struct Signal {
  int slot;
  int channels;
  RowSpan rows;
  int length;  // of the whole utterance, in rows of this signal

  RowSpan filled_rows() const { return rows.within({0, length}); }
  std::ptrdiff_t plane_floats() const;
};

// What a program runs on. One program has it from its first step to its last.
class SignalMachine {
 public:
  SignalMachine(PackedFilters filters, const SlotSizes& slot_sizes, const accel::VectorMath& math,
                accel::ThreadPool& threads);

  const PackedFilters& filters() const { return filters_; }
  const accel::VectorMath& math() const { return math_; }
  accel::ThreadPool& threads() const { return threads_; }

  float* at(const Signal& signal, int plane, int row) const;
  // Both take all the channels of a row, side by side.
  void read_row(const Signal& signal, int row, float* values) const;
  void write_row(const Signal& signal, int row, const float* values) const;
  // Zeroes those of the rows that lie outside the utterance.
  void clear_margins(const Signal& signal, RowSpan rows) const;
  // Shares the rows out among the threads.
  void for_each_part(RowSpan rows, const std::function<void(RowSpan part)>& body) const;

 private:
  const PackedFilters filters_;
  const accel::VectorMath& math_;
  accel::ThreadPool& threads_;
  std::array<Pages, kSignalSlots> slots_;
};

// What becomes of a filter's sums.
struct FilterOutputs {
  std::optional<Signal> residual;  // is added to them
  std::optional<Signal> total;     // and so is this
  std::optional<Signal> output;
  std::optional<Signal> rectified;  // gets leaky_relu(output) x gain
  float slope = 0;
  float gain = 1;
};

class SignalProgram {
 public:
  using Step = std::function<void(const SignalMachine&)>;

  // It replaces whatever the slot held, once a step writes to it.
  Signal signal(int slot, int channels, RowSpan rows, int length);
  // `cost` is in a filter's multiplications.
  void add(double cost, Step step);
  // Computes those rows of the outputs. No output may be in the input's slot.
  void add_filter(const Filter& filter, const Signal& input, RowSpan rows, const FilterOutputs& outputs);

  double cost() const { return cost_; }
  const SlotSizes& slot_sizes() const { return slot_sizes_; }
  // Runs one of `stages` parts of about equal cost. They must be run in order.
  void run_stage(const SignalMachine& machine, int stage, int stages) const;

 private:
  std::vector<Step> steps_;
  std::vector<double> costs_before_;  // [step]
  double cost_ = 0;
  SlotSizes slot_sizes_{};
};

}  // namespace quire::models
