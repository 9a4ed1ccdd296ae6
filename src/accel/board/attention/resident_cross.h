#pragma once

#include <vector>

#include "accel/backend.h"
#include "accel/board/device/queue.h"

namespace quire::accel::board {

// Cross-attention K/V in fp16 on the device, for the layers of --cross-attention-mask.
//
// The engine admits windows by its own ledger and does not say when one ends, so the slots are a cache: the paged
// pool keeps the fp32 values, and a window whose slot was taken is packed again from there, to the same bits.
class ResidentCross {
 public:
  ResidentCross(Queue& queue, const VectorMath& math) : queue_(queue), math_(math) {}

  void reserve(const execution::KvLayout& layout, int keys, int slots);

  // Packs rows that a projection has just left on the device.
  void store(const CacheLayer& cache, BlockTable blocks, int position, Rows kv);
  void attend(const AttentionSpec& spec, const SequenceRows& run, int keys, Rows queries, Rows output);

 private:
  struct Slot {
    Range halves;  // [keys][columns]
    int keys;
    int columns;
    // A window is known by its first block, which is stored to again before any other window attends with it.
    const std::byte* window = nullptr;
    int layer = 0;
    int filled = 0;
    std::uint64_t last_use = 0;
  };

  // The window's own, or else the least recently used that can hold `keys`, emptied.
  Slot& slot_for(const CacheLayer& cache, const std::byte* window, int keys);
  void append(Slot& slot, const Range& floats, int rows, int stride);
  void refill(Slot& slot, const CacheLayer& cache, BlockTable blocks, int keys);

  Queue& queue_;
  const VectorMath& math_;
  std::vector<Slot> slots_;
  std::uint64_t uses_ = 0;
};

}  // namespace quire::accel::board
