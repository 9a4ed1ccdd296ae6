#pragma once

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/pages.h"

namespace quire::accel::cpu {

// Zeroed memory that lasts as long as one model's backend. Layers lie end to end on huge pages, in the order of
// loading, which is the order of use: looking ahead past the end of one fetches the start of the next.
class WeightArena {
 public:
  // With a model's whole size as `slab_bytes`, the last huge page is not made resident for a few bytes.
  explicit WeightArena(Bytes slab_bytes) : slab_bytes_(slab_bytes) {}

  std::byte* take(Bytes bytes) {
    bytes = round_up(bytes, 64);
    if (slabs_.empty() || used_ + bytes > slabs_.back().bytes()) {
      slabs_.emplace_back(std::max(bytes, slab_bytes_), Pages::Size::huge);
      used_ = 0;
    }
    std::byte* const taken = slabs_.back().data() + used_;
    used_ += bytes;
    return taken;
  }

 private:
  Bytes slab_bytes_;
  std::vector<Pages> slabs_;
  Bytes used_ = 0;
};

}  // namespace quire::accel::cpu
