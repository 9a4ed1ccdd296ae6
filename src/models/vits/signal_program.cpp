#include "models/vits/signal_program.h"

#include "accel/thread_pool.h"
#include "accel/vector_math.h"

namespace quire::models {
namespace {

constexpr int kRowFloats = accel::VectorMath::kPlaneChannels;
// Several, so that a thread that the system holds up leaves its share to the others.
constexpr int kPartsPerThread = 4;
// A multiple of every instruction set's tile.
constexpr int kPartRowUnit = accel::VectorMath::kFilterSpareRows + 1;

// Equal parts of some rows, enough of them that `copies` tasks for each keep the threads busy.
struct RowParts {
  RowParts(RowSpan all, int copies, const accel::ThreadPool& threads)
      : rows(all),
        part_rows(round_up(divide_up(std::max(1, all.size()), divide_up(kPartsPerThread * threads.size(), copies)),
                           kPartRowUnit)) {}

  int count() const { return divide_up(rows.size(), part_rows); }
  RowSpan operator[](int part) const {
    return RowSpan{rows.first + part * part_rows, rows.first + (part + 1) * part_rows}.within(rows);
  }

  RowSpan rows;
  int part_rows;
};

void run_filter(const SignalMachine& machine, const Filter& filter, const Signal& input, RowSpan rows,
                const FilterOutputs& outputs) {
  if (outputs.output) machine.clear_margins(*outputs.output, rows);
  if (outputs.rectified) machine.clear_margins(*outputs.rectified, rows);
  const int planes = planes_for(filter.outputs);
  const int panels = filter.phases * planes;
  const RowSpan input_rows = RowSpan{rows.first / filter.phases, rows.end / filter.phases}.within({0, input.length});
  const RowParts parts(input_rows, panels, machine.threads());
  machine.threads().run(parts.count() * panels, [&](int task, int /*thread*/) {
    const RowSpan part = parts[task / panels];
    const int phase = task % panels / planes;
    const int plane = task % planes;
    const auto place_in = [&](const std::optional<Signal>& signal) {
      return signal ? machine.at(*signal, plane, part.first * filter.phases + phase) : nullptr;
    };
    machine.math().apply_filter({.weights = machine.filters().weights(filter, phase, plane),
                                 .halves = machine.filters().are_halves(),
                                 .bias = machine.filters().bias(filter, plane),
                                 .planes = planes_for(filter.inputs),
                                 .taps = filter.taps,
                                 .dilation = filter.dilation,
                                 .rows = part.size(),
                                 .input = machine.at(input, 0, part.first + filter.first_tap_of(phase)),
                                 .input_plane_floats = input.plane_floats(),
                                 .addends = {place_in(outputs.residual), place_in(outputs.total)},
                                 .output = place_in(outputs.output),
                                 .rectified = place_in(outputs.rectified),
                                 .output_step = filter.phases,
                                 .slope = outputs.slope,
                                 .gain = outputs.gain});
  });
}

}  // namespace

std::ptrdiff_t Signal::plane_floats() const {
  // An odd count of rows keeps the planes in different sets of the cache.
  return std::ptrdiff_t{(rows.size() + accel::VectorMath::kFilterSpareRows) | 1} * kRowFloats;
}

SignalMachine::SignalMachine(PackedFilters filters, const SlotSizes& slot_sizes, const accel::VectorMath& math,
                             accel::ThreadPool& threads)
    : filters_(std::move(filters)), math_(math), threads_(threads) {
  for (int slot = 0; slot < kSignalSlots; ++slot) slots_[slot] = Pages(slot_sizes[slot]);
}

float* SignalMachine::at(const Signal& signal, int plane, int row) const {
  const std::ptrdiff_t in_plane = std::ptrdiff_t{row - signal.rows.first} * kRowFloats;
  return slots_[signal.slot].data<float>() + plane * signal.plane_floats() + in_plane;
}

void SignalMachine::read_row(const Signal& signal, int row, float* values) const {
  for (int first = 0; first < signal.channels; first += kRowFloats)
    std::copy_n(at(signal, first / kRowFloats, row), std::min(kRowFloats, signal.channels - first), values + first);
}

void SignalMachine::write_row(const Signal& signal, int row, const float* values) const {
  for (int first = 0; first < signal.channels; first += kRowFloats) {
    float* place = at(signal, first / kRowFloats, row);
    float* end = std::copy_n(values + first, std::min(kRowFloats, signal.channels - first), place);
    std::fill(end, place + kRowFloats, 0.F);
  }
}

void SignalMachine::clear_margins(const Signal& signal, RowSpan rows) const {
  for (const RowSpan margin : {rows.within({rows.first, 0}), rows.within({signal.length, rows.end})}) {
    for (int plane = 0; margin.size() > 0 && plane < planes_for(signal.channels); ++plane)
      std::fill_n(at(signal, plane, margin.first), margin.size() * kRowFloats, 0.F);
  }
}

void SignalMachine::for_each_part(RowSpan rows, const std::function<void(RowSpan)>& body) const {
  const RowParts parts(rows, 1, threads_);
  threads_.run(parts.count(), [&](int part, int /*thread*/) { body(parts[part]); });
}

Signal SignalProgram::signal(int slot, int channels, RowSpan rows, int length) {
  const Signal signal{.slot = slot, .channels = channels, .rows = rows, .length = length};
  slot_sizes_[slot] = std::max<Bytes>(slot_sizes_[slot], planes_for(channels) * signal.plane_floats() * sizeof(float));
  return signal;
}

void SignalProgram::add(double cost, Step step) {
  steps_.push_back(std::move(step));
  costs_before_.push_back(cost_);
  cost_ += cost;
}

void SignalProgram::add_filter(const Filter& filter, const Signal& input, RowSpan rows, const FilterOutputs& outputs) {
  const double filled_rows = rows.within({0, input.length * filter.phases}).size();
  add(filled_rows * filter.inputs * filter.outputs * filter.taps,
      [=](const SignalMachine& machine) { run_filter(machine, filter, input, rows, outputs); });
}

void SignalProgram::run_stage(const SignalMachine& machine, int stage, int stages) const {
  const auto first_step_of = [&](int index) -> std::size_t {
    if (index == stages) return steps_.size();
    return std::ranges::lower_bound(costs_before_, cost_ * index / stages) - costs_before_.begin();
  };
  for (std::size_t step = first_step_of(stage); step < first_step_of(stage + 1); ++step) steps_[step](machine);
}

}  // namespace quire::models
