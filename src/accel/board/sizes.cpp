#include "accel/board/sizes.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace quire::accel::board {

void check_limits(const LinearSpec& spec) {
  // A tile of inputs must fit in half of the scratch, and so must a gate's row. Any other row must fit in staging.
  constexpr int kMostOutputs = kScratchBytes / 2 / sizeof(float);
  constexpr int kMostInputs = kMostOutputs / kTileRows;
  if (spec.inputs() > kMostInputs || spec.outputs() > kMostOutputs) {
    reject("a layer of {} inputs and {} outputs is beyond the board's limits of {} and {}", spec.inputs(),
           spec.outputs(), kMostInputs, kMostOutputs);
  }
}

Bytes linear_charge(const LinearSpec& spec) {
  check_limits(spec);
  Bytes total = spec.norm ? pool_charge(norm_bytes(spec.inputs())) : 0;
  const int most = slab_outputs(spec.inputs());
  for (const Projection& part : spec.parts) {
    for (int left = part.weight.rows; left > 0; left -= most) {
      total += pool_charge(slab_bytes(spec.inputs(), std::min(left, most)));
    }
  }
  return total;
}

int cross_slots(const BoardOptions& options, const execution::KvLayout& layout) {
  const std::uint32_t mask = options.cross_attention_mask;
  if (static_cast<int>(std::bit_width(mask)) > layout.layers) {
    fail(Fault::usage, "--cross-attention-mask {} names layer {}, but the decoder has {} layers: {} is all of them",
         mask, std::bit_width(mask) - 1, layout.layers, (1U << layout.layers) - 1);
  }
  if (mask != 0 && layout.mode != execution::KvMode::fp32) {
    fail(Fault::usage, "--cross-attention-mask packs its K/V from fp32, so it cannot be used with {} K/V",
         name_of(layout.mode));
  }
  return kResidentWindows * std::popcount(mask);
}

}  // namespace quire::accel::board
