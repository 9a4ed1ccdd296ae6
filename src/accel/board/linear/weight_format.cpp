#include "accel/board/linear/weight_format.h"

#include <algorithm>

#include "accel/board/sizes.h"
#include "accel/cpu/weight_layout.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

static_assert(static_cast<int>(WeightCodes::float4) == static_cast<int>(GridCodes::float4));
static_assert(static_cast<int>(WeightScales::two_level_with_minimum) ==
              static_cast<int>(GridScales::two_level_with_minimum));

// A dispatch has at most 65,535 workgroups along each axis, and one of a few rows takes half a panel.
constexpr Bytes kMostSlabPanels = 65'535 / 2;

void check_limits(const LinearSpec& spec) {
  // A tile of inputs must fit in half of the scratch, and so must a gate's row. Any other row must fit in staging.
  constexpr int kMostOutputs = kScratchBytes / 2 / sizeof(float);
  constexpr int kMostInputs = kMostOutputs / kTileRows;
  if (spec.inputs() > kMostInputs || spec.outputs() > kMostOutputs) {
    reject("a layer of {} inputs and {} outputs is beyond the board's limits of {} and {}", spec.inputs(),
           spec.outputs(), kMostInputs, kMostOutputs);
  }
}

}  // namespace

int WeightFormat::scale_bits() const {
  if (!is_on_grid()) return 0;
  return scales == WeightScales::half || codes == WeightCodes::bits6 ? 16 : 8;
}

int WeightFormat::block_bits() const {
  return scales == WeightScales::two_level_with_minimum ? 32 : scales == WeightScales::two_level ? 16 : 0;
}

int WeightFormat::depth(int inputs) const { return round_up(inputs, is_rotated() ? cpu::kRotationRun : kGridGroup); }

WeightFormat format_of(const LinearSpec& spec, const Projection& part, execution::Precision precision) {
  const execution::Precision kept = cpu::precision_of(spec, precision);
  if (!is_integer(kept)) return {WeightCodes::halves, WeightScales::of_column};
  const bool all_have_grids =
      std::ranges::all_of(spec.parts, [](const Projection& each) { return each.weight.grid.has_value(); });
  if (const std::optional<GridFormat> grid = part.weight.grid; grid && all_have_grids)
    return {static_cast<WeightCodes>(grid->codes), static_cast<WeightScales>(grid->scales)};
  return {kept == execution::Precision::int4 ? WeightCodes::table4 : WeightCodes::bits8, WeightScales::of_column};
}

PanelLayout::PanelLayout(WeightFormat format, int inputs) : groups(format.depth(inputs) / kGridGroup) {
  const auto words_for = [](std::uint32_t count, int bits) { return count * kPanelColumns * bits / 32; };
  const bool has_tables = format.codes == WeightCodes::table4;
  const int code_bits = format.is_halves() ? 16 : format.codes == WeightCodes::bits8 ? 8 : 4;
  first = has_tables ? std::size_t{cpu::kInt4Tables} * cpu::kInt4Levels / sizeof(std::uint32_t) : 0;
  extras = kPanelHeaderWords + words_for(groups, kGridGroup * code_bits);
  scales = extras + words_for(groups, has_tables ? 8 : kGridGroup * format.high_bits());
  nibbles = scales + words_for(groups, format.scale_bits());
  blocks = nibbles + words_for(groups, format.scales == WeightScales::two_level_with_minimum ? 4 : 0);
  words = round_up(blocks + words_for(divide_up(groups, kGroupsPerBlock), format.block_bits()), 4);
}

int PanelLayout::slab_outputs() const {
  return static_cast<int>(std::min(kMostSlabPanels, (kBindingBytes - slab_bytes(0)) / panel_bytes())) * kPanelColumns;
}

Bytes PanelLayout::slab_bytes(int outputs) const {
  return first * sizeof(std::uint32_t) + divide_up(outputs, kPanelColumns) * panel_bytes();
}

LayerPieces::LayerPieces(const LinearSpec& spec, execution::Precision precision)
    : has_affine(spec.norm || format_of(spec, spec.parts.front(), precision).is_rotated()) {
  check_limits(spec);
  if (has_affine) add(2 * sizeof(float) * spec.inputs());
  for (const Projection& part : spec.parts) {
    const PanelLayout layout(format_of(spec, part, precision), spec.inputs());
    for (int left = part.weight.rows; left > 0; left -= layout.slab_outputs())
      add(layout.slab_bytes(std::min(left, layout.slab_outputs())));
  }
}

void LayerPieces::add(Bytes bytes) {
  if (allocations.empty() || allocations.back() + bytes > kBindingBytes) allocations.push_back(0);
  pieces.push_back({allocations.size() - 1, allocations.back(), bytes});
  allocations.back() += round_up(bytes, kBindingAlignment);
}

Bytes LayerPieces::charge() const {
  Bytes total = 0;
  for (const Bytes bytes : allocations) total += pool_charge(bytes);
  return total;
}

}  // namespace quire::accel::board
