#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "accel/board/device/queue.h"

namespace quire::accel::board {

using Words = std::vector<std::uint32_t>;

// In place of an offset, as in shaders/common/workgroup.glsl.
inline constexpr std::uint32_t kAbsent = ~0U;

// Takes a step's small tables to the device: tokens, block tables and masks. Every layer asks for the same few, so
// each is sent once in a recording.
class Tables {
 public:
  explicit Tables(Queue& queue);

  // At most kTableBytes. The result is for the dispatches before the next call.
  Range send(Words words);

 private:
  Queue& queue_;
  Range memory_;
  Bytes used_ = 0;
  std::uint64_t recording_ = 0;
  std::vector<std::pair<Words, Range>> sent_;
};

}  // namespace quire::accel::board
