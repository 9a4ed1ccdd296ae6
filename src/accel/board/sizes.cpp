#include "accel/board/sizes.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace quire::accel::board {

Bytes constants_bytes(std::span<const Constant> constants) {
  Bytes floats = 0;
  for (const Constant& constant : constants) floats += constant.size;
  return std::max<Bytes>(floats, 1) * sizeof(float);
}

std::array<Constant, 3> constants_of(const HeadSpec& head) {
  return {
      {{head.mean_state, head.exact.columns}, {head.mean_row, head.exact.columns}, {head.offsets, head.exact.rows}}};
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
