#pragma once

#include <cstdint>
#include <span>

namespace quire::execution {

// The number of a KV block in its model's store. Numbers count up from 0.
using BlockId = std::int32_t;

// Maps a sequence's positions to blocks: position p lies in block table[p / kBlockTokens].
using BlockTable = std::span<const BlockId>;

// The memory behind one model's block ids. `batch` decides which ids are in use, and `accel` where they live. Neither
// includes the other, so the interface between them is here.
class BlockStore {
 public:
  virtual ~BlockStore() = default;

  // Backs the block with zeroed memory, or throws if the system refuses. Never called while a step runs.
  virtual void allocate(BlockId block) = 0;
  // Gives the memory back. It may be called from another thread while a step uses other blocks.
  virtual void release(BlockId block) = 0;
  virtual void copy(BlockId from, BlockId to) = 0;
};

}  // namespace quire::execution
