#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace quire::execution {

// The number of a KV block in its model's store. Numbers count up from 0.
using BlockId = std::int32_t;

inline constexpr BlockId kNoBlock = -1;

// Maps a sequence's positions to blocks: position p lies in block table[p / kBlockTokens].
using BlockTable = std::span<const BlockId>;

// Asks a step for a copy of a sequence's recurrent state as it is after `position` tokens.
struct StateSnapshot {
  int position;
  BlockId block;
};

// Where one sequence's past is kept. A model uses only the parts that its layers call for.
struct SequenceBlocks {
  BlockTable table;
  BlockTable cross_table;                    // the encoder's K and V, which all sequences of a request attend to
  BlockTable window_table;                   // has kNoBlock behind the window
  BlockId state = kNoBlock;                  // updated in place; at position 0 it may hold anything
  std::span<const StateSnapshot> snapshots;  // in order of position
  bool is_long = false;  // it is past the length at which LongRoPE changes all its positions' frequencies
};

// The memory behind one model's block ids of one kind. `batch` decides which ids are in use, and `accel` where they
// live. Neither includes the other, so the interface between them is here.
class BlockStore {
 public:
  virtual ~BlockStore() = default;

  // Backs the block with zeroed memory, or throws if the system refuses. Never called while a step runs.
  virtual void allocate(BlockId block) = 0;
  // Gives the memory back. It may be called from another thread while a step uses other blocks.
  virtual void release(BlockId block) = 0;
  virtual void copy(BlockId from, BlockId to) = 0;
  // What must be kept of an allocated block for another to take its place, in this process or a later one.
  virtual std::span<std::byte> contents(BlockId block) = 0;
};

}  // namespace quire::execution
