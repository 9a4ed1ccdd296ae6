#pragma once

#include <unordered_map>

#include "accel/backend.h"
#include "accel/board/device/tables.h"

namespace quire::accel::board {

// They lie end to end, so that a shader needs one binding for all of them.
class ResidentConstants : public Constants {
 public:
  ResidentConstants(Queue& queue, std::span<const Constant> constants);

  const Range& range() const { return range_; }
  // In floats. kAbsent for a vector that is empty.
  std::uint32_t offset_of(std::span<const float> original) const;

 private:
  Range range_;
  std::unordered_map<const float*, std::uint32_t> offsets_;
};

// The same, for what an operation is given, which may be null if it names no constant. A binding cannot be left out, so
// `otherwise` then takes its place.
std::uint32_t offset_in(const Constants* constants, std::span<const float> original);
const Range& range_of(const Constants* constants, const Range& otherwise);

}  // namespace quire::accel::board
