#include "accel/cpu/packed_section.h"

#include <algorithm>

#include "accel/cpu/balance.h"
#include "accel/cpu/grid_packing.h"
#include "accel/cpu/int4_packing.h"

namespace quire::accel::cpu {

using execution::Precision;

PackedSection::PackedSection(const LinearSpec& spec, const WeightSection& section, std::byte* memory)
    : panel_bytes_(section.panel_bytes()),
      bias_(reinterpret_cast<float*>(memory)),
      planes_(memory + section.bytes() - kPlanes * section.plane_bytes()) {
  const int columns = section.columns();
  if (!section.grid) {
    scales_ = bias_ + columns;
    sums_ = reinterpret_cast<std::int32_t*>(scales_ + columns);
    input_factors_ = reinterpret_cast<float*>(sums_ + columns);
    tables_ = reinterpret_cast<std::byte*>(input_factors_ + section.depth());
  }
  weights_ = {.precision = section.precision,
              .depth = section.depth(),
              .columns = columns,
              .planes = planes_,
              .plane_bytes = static_cast<std::ptrdiff_t>(section.plane_bytes()),
              .bias = bias_,
              .scales = scales_,
              .sums = sums_,
              .activation = spec.activation,
              .gated = spec.gated,
              .residual = spec.residual,
              .tables = tables_,
              .grid = section.grid.value_or(GridFormat{})};
}

std::byte* PackedSection::panel(int index) const {
  return planes_ + index % kPlanes * weights_.plane_bytes + index / kPlanes * panel_bytes_;
}

// `rows` is [kPanelColumns + 1][depth]. The last is scratch, and the others are overwritten.
void PackedSection::pack_rows(const Kernels& kernels, int index, float* rows, const float* factors) const {
  const std::ptrdiff_t depth = weights_.depth;
  float* encoded = rows + kPanelColumns * depth;
  for (int lane = 0; lane < kPanelColumns; ++lane) {
    float* row = rows + lane * depth;
    const int column = index * kPanelColumns + lane;
    if (weights_.precision == Precision::int8) {
      scales_[column] =
          kernels.quantize_weights(row, factors, row, reinterpret_cast<std::int8_t*>(encoded), weights_.depth,
                                   /*headroom=*/1, sums_ + column);
      interleave<4>(encoded, weights_.depth / 4, lane, panel(index));
    } else if (weights_.precision == Precision::fp16) {
      kernels.narrow_to_halves(row, reinterpret_cast<std::uint16_t*>(encoded), weights_.depth);
      interleave<2>(encoded, weights_.depth, lane, panel(index));
    } else {
      interleave<4>(row, weights_.depth, lane, panel(index));
    }
  }
}

void PackedSection::pack(const LinearSpec& spec, const WeightSection& section, Workers& workers) const {
  std::vector<float> factors;
  std::optional<Int4Packer> int4;
  if (!section.grid) {
    factors = channel_factors(spec, weights_.depth, workers.math);
    std::ranges::transform(factors, input_factors_, [](float factor) { return 1 / factor; });
    if (section.precision == Precision::int4) int4.emplace(section, factors, workers).write_tables(tables_);
  }

  const auto pack_panel = [&](int index, int thread) {
    const int first = index * kPanelColumns;
    for (const SourceRows& source : sources_of(section, first, kPanelColumns)) {
      if (source.part->bias.empty()) continue;
      std::copy_n(source.part->bias.begin() + source.first, source.count, bias_ + first + source.lane);
    }
    if (section.grid)
      return pack_grid_panel(section, *section.grid, workers.kernels.groups_per_run, index, panel(index));
    auto* rows =
        reinterpret_cast<float*>(workers.own_scratch(thread, (kPanelColumns + 1) * sizeof(float) * weights_.depth));
    read_columns(section, first, kPanelColumns, rows);
    if (int4) return int4->pack_panel(rows, panel(index), scales_ + first, sums_ + first);
    pack_rows(workers.kernels, index, rows, factors.data());
  };
  const int panels = weights_.columns / kPanelColumns;
  // Threads work far apart, so that each faults in its own huge pages.
  const int tasks = std::min(panels, workers.pool.size());
  workers.pool.run(tasks, [&](int task, int thread) {
    for (int index = task * panels / tasks; index < (task + 1) * panels / tasks; ++index) pack_panel(index, thread);
  });
}

}  // namespace quire::accel::cpu
