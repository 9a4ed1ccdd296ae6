#include "accel/board/attention/device_kv_store.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace quire::accel::board {
namespace {

template <typename Action>
void unless_lost(const Device& device, const Action& action) {
  try {
    action();
  } catch (const Error&) {
    if (!device.lost()) throw;
  }
}

}  // namespace

DeviceKvStore::DeviceKvStore(const execution::KvLayout& layout, Queue& queue) : KvStore(layout), queue_(queue) {
  if (layout.mode != execution::KvMode::fp16 && layout.mode != execution::KvMode::fp32)
    fail(Fault::usage, "the board's device attends to fp32 and fp16 K/V, not {}", name_of(layout.mode));
}

void DeviceKvStore::allocate(BlockId block) {
  blocks_.resize(std::max<std::size_t>(blocks_.size(), block + 1));
  unless_lost(queue_.device(), [&] {
    blocks_[block] = {.range = queue_.allocate(layout().block_bytes(), Memory::Place::kv_block), .is_new = true};
  });
}

void DeviceKvStore::release(BlockId block) {
  blocks_[block] = {};
  // A software driver takes its memory from the heap, which would keep it.
  if (queue_.device().physical().runs_in_software()) malloc_trim(0);
}

void DeviceKvStore::copy(BlockId from, BlockId to) {
  blocks_[to].is_new = false;
  unless_lost(queue_.device(), [&] { queue_.copy(range_of(from), range_of(to)); });
}

std::span<std::byte> DeviceKvStore::contents(BlockId /*block*/) {
  fail(Fault::internal, "a block on the board's device cannot be kept on disk");
}

const Range& DeviceKvStore::range_of(BlockId block) const {
  queue_.device().require_alive();
  const Block& wanted = blocks_[block];
  if (std::exchange(wanted.is_new, false)) queue_.zero(wanted.range);
  return wanted.range;
}

void DeviceKvStore::hold(BlockId block) const {
  const Block& wanted = blocks_[block];
  if (std::exchange(wanted.held_by, queue_.recording_number()) != queue_.recording_number()) queue_.hold(wanted.range);
}

}  // namespace quire::accel::board
