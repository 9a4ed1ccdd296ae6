#pragma once

#include <vector>

#include "accel/board/device/queue.h"
#include "accel/kv_store.h"

namespace quire::accel::board {

// Blocks on the device, laid out as in shaders/attention/blocks.glsl. Each is an allocation of its own, so that the
// device has exactly what the ledger counts, and gets back at once what that gives up.
//
// A failure of the device throws nothing here. The next step reports it, as it would a failure of its own.
class DeviceKvStore : public KvStore {
 public:
  // Refuses a mode other than fp16 and fp32.
  DeviceKvStore(const execution::KvLayout& layout, Queue& queue);

  // `store` must be a DeviceKvStore.
  static const DeviceKvStore& of(const KvStore& store) { return static_cast<const DeviceKvStore&>(store); }

  void allocate(BlockId block) override;
  void release(BlockId block) override;
  void copy(BlockId from, BlockId to) override;
  std::span<std::byte> contents(BlockId block) override;

  // For commands that are about to be recorded.
  const Range& range_of(BlockId block) const;
  // For commands that have just been recorded, and reach the block by its address.
  void hold(BlockId block) const;

 private:
  struct Block {
    Range range;
    // It is zeroed at its first use, so that a recording never keeps alive a block that no step used.
    mutable bool is_new = false;
    mutable std::uint64_t held_by = 0;  // a recording's number
  };

  Queue& queue_;
  std::vector<Block> blocks_;  // [block id]
};

}  // namespace quire::accel::board
