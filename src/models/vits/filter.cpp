#include "models/vits/filter.h"

#include "accel/thread_pool.h"
#include "accel/vector_math.h"

namespace quire::models {
namespace {

constexpr Bytes kPanelWidth = accel::VectorMath::kPlaneChannels;

int bytes_per_weight(execution::Precision precision) { return precision == execution::Precision::fp32 ? 4 : 2; }

Bytes panel_weights(const Filter& filter) {
  return planes_for(filter.inputs) * kPanelWidth * filter.taps * kPanelWidth;
}

Bytes bias_bytes(const Filter& filter) { return planes_for(filter.outputs) * kPanelWidth * sizeof(float); }

Bytes panel_offset(const Filter& filter, int panel, int weight_bytes) {
  return bias_bytes(filter) + panel * panel_weights(filter) * weight_bytes;
}

Bytes filter_bytes(const Filter& filter, int weight_bytes) {
  return panel_offset(filter, filter.phases * planes_for(filter.outputs), weight_bytes);
}

// Channels that only fill a plane get weights of zero.
std::vector<float> gather_panel(const FilterSpec& spec, const std::vector<float>& stored, int phase, int plane) {
  const Filter& filter = spec.filter;
  std::vector<float> panel(panel_weights(filter));
  const int first_output = plane * static_cast<int>(kPanelWidth);
  const int outputs = std::min<int>(kPanelWidth, filter.outputs - first_output);
  for (int input = 0; input < filter.inputs; ++input) {
    for (int output = 0; output < outputs; ++output) {
      const std::ptrdiff_t first = spec.first_tap(phase, first_output + output, input);
      if (first == FilterSpec::kZero) continue;
      for (std::ptrdiff_t tap = 0; tap < filter.taps; ++tap) {
        const Bytes row = (input / kPanelWidth * filter.taps + tap) * kPanelWidth + input % kPanelWidth;
        panel[row * kPanelWidth + output] = spec.factor * stored[first + tap * spec.tap_stride];
      }
    }
  }
  return panel;
}

int multiple_below(int value, int unit) { return value - (value % unit + unit) % unit; }

}  // namespace

int planes_for(int channels) { return divide_up(channels, accel::VectorMath::kPlaneChannels); }

RowSpan Filter::whole_phases_of(RowSpan output) const {
  return {multiple_below(output.first, phases), multiple_below(output.end + phases - 1, phases)};
}

RowSpan Filter::input_for(RowSpan output) const {
  const RowSpan whole = whole_phases_of(output);
  return {whole.first / phases + first_tap_of(0),
          whole.end / phases + first_tap_of(phases - 1) + (taps - 1) * dilation};
}

Bytes PackedFilters::bytes_for(const std::vector<FilterSpec>& specs, execution::Precision precision) {
  Bytes total = 0;
  for (const FilterSpec& spec : specs) total += filter_bytes(spec.filter, bytes_per_weight(precision));
  return total;
}

PackedFilters::PackedFilters(const std::vector<FilterSpec>& specs, execution::Precision precision,
                             const accel::VectorMath& math, accel::ThreadPool& threads)
    : weight_bytes_(bytes_per_weight(precision)), memory_(bytes_for(specs, precision), Pages::Size::huge) {
  std::byte* next = memory_.data();
  for (const FilterSpec& spec : specs) {
    starts_.push_back(next);
    next += filter_bytes(spec.filter, weight_bytes_);
    pack(spec, math, threads);
  }
}

void PackedFilters::pack(const FilterSpec& spec, const accel::VectorMath& math, accel::ThreadPool& threads) {
  const Filter& filter = spec.filter;
  std::byte* start = starts_[filter.id];
  std::ranges::copy(spec.bias, reinterpret_cast<float*>(start));
  std::vector<float> stored(static_cast<std::size_t>(spec.stored.rows) * spec.stored.columns);
  spec.stored.read(0, spec.stored.rows, stored.data());
  const int planes = planes_for(filter.outputs);
  threads.run(filter.phases * planes, [&](int index, int /*thread*/) {
    const std::vector<float> panel = gather_panel(spec, stored, index / planes, index % planes);
    std::byte* place = start + panel_offset(filter, index, weight_bytes_);
    if (are_halves()) {
      math.narrow_to_halves(panel, reinterpret_cast<std::uint16_t*>(place));
    } else {
      std::ranges::copy(panel, reinterpret_cast<float*>(place));
    }
  });
}

const std::byte* PackedFilters::weights(const Filter& filter, int phase, int plane) const {
  return starts_[filter.id] + panel_offset(filter, phase * planes_for(filter.outputs) + plane, weight_bytes_);
}

const float* PackedFilters::bias(const Filter& filter, int plane) const {
  return reinterpret_cast<const float*>(starts_[filter.id]) + plane * kPanelWidth;
}

}  // namespace quire::models
