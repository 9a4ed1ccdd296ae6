#include "execution/formats.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "base/pages.h"

namespace quire::execution {

std::string_view name_of(Precision precision) {
  return std::array{"int8", "fp16", "fp32"}[static_cast<int>(precision)];
}

std::string_view name_of(KvMode mode) { return std::array{"fp16", "fp32", "int8", "turbo4"}[static_cast<int>(mode)]; }

Bytes KvLayout::block_bytes() const { return round_up(head_bytes() * layers * kv_heads, page_bytes()); }

void KvLayout::check() const {
  if (mode == KvMode::turbo4 && !std::has_single_bit(static_cast<unsigned>(head_size))) {
    reject("turbo4 needs a head size that is a power of two, and this model's is {}: use int8", head_size);
  }
}

}  // namespace quire::execution
