#include "execution/formats.h"

#include <algorithm>
#include <array>

#include "base/pages.h"
#include "execution/estimate/kv_geometry.h"

namespace quire::execution {

std::string_view name_of(Precision precision) {
  return std::array{"int4", "int8", "fp16", "fp32"}[static_cast<int>(precision)];
}

std::string_view name_of(KvMode mode) { return std::array{"fp16", "fp32", "int8", "turbo4"}[static_cast<int>(mode)]; }

Bytes KvLayout::block_bytes() const {
  return std::max(page_bytes(), round_up(head_bytes() * layers * kv_heads, page_bytes()));
}

void KvLayout::check() const {
  // The estimator has the rule, so that it refuses what loading would.
  KvGeometry{KvKind::standard, {{1, 1, static_cast<std::uint64_t>(head_size)}}}.check(mode, "the model");
}

}  // namespace quire::execution
