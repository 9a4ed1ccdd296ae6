#pragma once

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/pages.h"

namespace quire::accel::cpu {

// Zeroed memory that lasts as long as the backend. Layers lie end to end on huge pages, in the order of loading, which
// is the order of use: looking ahead past the end of one fetches the start of the next.
class WeightArena {
 public:
  std::byte* take(Bytes bytes) {
    bytes = round_up(bytes, 64);
    if (slabs_.empty() || used_ + bytes > slabs_.back().bytes()) {
      slabs_.emplace_back(std::max(bytes, kSlabBytes), Pages::Size::huge);
      used_ = 0;
    }
    used_ += bytes;
    return slabs_.back().data() + used_ - bytes;
  }

 private:
  static constexpr Bytes kSlabBytes = 256 * kMiB;

  std::vector<Pages> slabs_;
  Bytes used_ = 0;
};

}  // namespace quire::accel::cpu
