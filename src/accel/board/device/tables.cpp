#include "accel/board/device/tables.h"

#include <algorithm>
#include <cstring>

#include "accel/board/sizes.h"
#include "base/error.h"

namespace quire::accel::board {

Tables::Tables(Queue& queue) : queue_(queue), memory_(queue.allocate(kTableBytes)) {}

Range Tables::send(Words words) {
  const Bytes bytes = words.size() * sizeof(std::uint32_t);
  if (bytes > memory_.bytes) fail(Fault::internal, "a table of {} is too large for the board", format_bytes(bytes));
  const auto known = std::ranges::find(sent_, words, &std::pair<Words, Range>::first);
  if (known != sent_.end()) return known->second;
  // Commands run in order, so those that read the old tables come before any that writes over them.
  if (used_ + bytes > memory_.bytes || recording_ != queue_.recording_number()) {
    sent_.clear();
    used_ = 0;
    recording_ = queue_.recording_number();
  }
  Range table = memory_.part(used_, bytes);
  used_ += round_up(bytes, kBindingAlignment);
  std::memcpy(queue_.upload(table), words.data(), bytes);
  sent_.emplace_back(std::move(words), table);
  return table;
}

}  // namespace quire::accel::board
