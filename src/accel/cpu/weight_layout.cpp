#include "accel/cpu/weight_layout.h"

#include <algorithm>

namespace quire::accel::cpu {
namespace {

using execution::Precision;

int rows_in(std::span<const Projection> parts) {
  int rows = 0;
  for (const Projection& part : parts) rows += part.weight.rows;
  return rows;
}

// Empty if some part has no grid, or if the format changes where the kernels cannot change with it.
std::vector<WeightSection> grid_sections(const LinearSpec& spec) {
  std::vector<WeightSection> sections;
  for (const Projection& part : spec.parts) {
    if (!part.weight.grid) return {};
    if (!sections.empty() && sections.back().grid == part.weight.grid) {
      sections.back().parts = {sections.back().parts.data(), &part + 1};
      continue;
    }
    if (!sections.empty() && (spec.gated || rows_in(sections.back().parts) % kPanelPair != 0)) return {};
    sections.push_back(
        {.parts = {&part, 1}, .gated = spec.gated, .precision = Precision::int8, .grid = part.weight.grid});
  }
  return sections;
}

}  // namespace

int WeightSection::depth() const { return grid ? inputs() : round_up(inputs(), kRotationRun); }

int WeightSection::columns() const {
  return gated ? 2 * round_up(rows_in(parts) / 2, kPanelColumns) : round_up(rows_in(parts), kPanelPair);
}

Bytes WeightSection::panel_bytes() const {
  if (grid) return grid_panel_bytes(*grid, depth());
  if (precision == Precision::int4) return Bytes(depth()) / kSpan * kInt4SpanBytes;
  const int weight_bytes = precision == Precision::int8 ? 1 : precision == Precision::fp16 ? 2 : 4;
  return Bytes(kPanelColumns) * depth() * weight_bytes;
}

Bytes WeightSection::plane_bytes() const {
  return round_up(divide_up(columns(), kPlanes * kPanelColumns) * panel_bytes(), 64) + kStaggerBytes;
}

Bytes WeightSection::bytes() const {
  const Bytes planes = kPlanes * plane_bytes();
  if (grid) return planes + sizeof(float) * columns();
  const Bytes tables = precision == Precision::int4 ? kInt4Tables * kInt4Levels : 0;
  return planes + tables + sizeof(float) * (3 * columns() + depth());
}

Bytes WeightSection::input_bytes() const {
  if (grid) return sizeof(InputBlock) * divide_up(depth(), kGridBlock);
  return is_integer(precision) ? coded_row_stride(depth()) : sizeof(float) * depth();
}

Precision precision_of(const LinearSpec& spec, Precision asked) {
  if (!is_integer(asked)) return asked;
  if (spec.keeps_floats) return Precision::fp16;
  const auto is_quantized = [](const Projection& part) { return part.weight.quantized; };
  return spec.sensitive || std::ranges::any_of(spec.parts, is_quantized) ? Precision::int8 : asked;
}

std::vector<WeightSection> sections_of(const LinearSpec& spec, Precision asked) {
  const Precision precision = precision_of(spec, asked);
  if (is_integer(precision)) {
    if (std::vector<WeightSection> sections = grid_sections(spec); !sections.empty()) return sections;
  }
  return {{.parts = spec.parts, .gated = spec.gated, .precision = precision}};
}

std::vector<SourceRows> sources_of(const WeightSection& section, int first_column, int count) {
  const int panel = first_column / kPanelColumns;
  const std::span parts = section.gated ? section.parts.subspan(panel % 2, 1) : section.parts;
  int wanted = section.gated ? panel / 2 * kPanelColumns + first_column % kPanelColumns : first_column;
  int filled = 0;
  std::vector<SourceRows> sources;
  for (const Projection& part : parts) {
    const int taken = std::min(count - filled, part.weight.rows - wanted);
    if (taken > 0) {
      sources.push_back({.part = &part, .first = wanted, .count = taken, .lane = filled});
      filled += taken;
    }
    wanted = std::max(0, wanted - part.weight.rows);
  }
  return sources;
}

void read_columns(const WeightSection& section, int first_column, int count, float* rows) {
  const std::ptrdiff_t inputs = section.inputs();
  const std::ptrdiff_t depth = section.depth();
  int filled = 0;
  for (const SourceRows& source : sources_of(section, first_column, count)) {
    source.part->weight.read(source.first, source.count, rows + source.lane * inputs);
    filled += source.count;
  }
  std::fill(rows + filled * depth, rows + count * depth, 0.F);
  if (inputs == depth) return;
  // The last row moves first, since each lands on the ones after it.
  for (int row = filled - 1; row >= 0; --row) {
    std::memmove(rows + row * depth, rows + row * inputs, sizeof(float) * inputs);
    std::fill(rows + row * depth + inputs, rows + (row + 1) * depth, 0.F);
  }
}

}  // namespace quire::accel::cpu
