#include "accel/board/step/resident_constants.h"

#include <cstring>

#include "accel/board/sizes.h"
#include "base/error.h"

namespace quire::accel::board {

ResidentConstants::ResidentConstants(Queue& queue, std::span<const Constant> constants)
    : range_(queue.allocate(constants_bytes(constants))) {
  std::uint32_t offset = 0;
  for (const auto& [values, size] : constants) {
    if (values.empty()) continue;
    if (std::ssize(values) != size)
      fail(Fault::internal, "a constant of {} values was announced as {}", values.size(), size);
    std::memcpy(queue.upload(range_.part(offset * sizeof(float), values.size_bytes())), values.data(),
                values.size_bytes());
    offsets_[values.data()] = offset;
    offset += size;
  }
}

std::uint32_t ResidentConstants::offset_of(std::span<const float> original) const {
  if (original.empty()) return kAbsent;
  const auto found = offsets_.find(original.data());
  if (found == offsets_.end()) fail(Fault::internal, "an operation names a constant that the board does not keep");
  return found->second;
}

std::uint32_t offset_in(const Constants* constants, std::span<const float> original) {
  if (original.empty()) return kAbsent;
  if (constants == nullptr) fail(Fault::internal, "an operation names a constant, and the board was given none");
  return static_cast<const ResidentConstants*>(constants)->offset_of(original);
}

const Range& range_of(const Constants* constants, const Range& otherwise) {
  return constants != nullptr ? static_cast<const ResidentConstants*>(constants)->range() : otherwise;
}

}  // namespace quire::accel::board
