#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "batch/prefix_cache.h"

namespace quire::batch {

using LastUse = std::chrono::system_clock::time_point;

// Asks for a block of the prefix cache to be kept on disk. It holds no reference, so the block may be gone by then.
struct Save {
  PrefixCache::Key key;
  BlockName name;
  LastUse last_use;
};

// Asks for a group's own blocks to be filled from disk, up to a boundary from which it can go on.
struct Restore {
  // Once it is no longer `reading`, the blocks may be another group's.
  enum class State { awaits_blocks, reading, filled, failed };
  struct Read {
    BlockName name;
    BlockId block;
    LastUse last_use;
  };

  State state = State::awaits_blocks;
  int model = 0;
  std::vector<PrefixDigest> digests;  // of each block after those that the group shares already
  std::vector<Read> reads;
};

// What the scheduler asks of the disk, and the memory concerned. Whatever guards the scheduler guards this, and a span
// lasts only while that is held. A step may be running.
class Transfers {
 public:
  Transfers(BlockPool& pool, PrefixCache& cache) : pool_(pool), cache_(cache) {}

  // Both are empty once the block is gone.
  std::span<const std::byte> source_of(const Save& save) const {
    PrefixCache::Entry* entry = cache_.find(save.key);
    // The key names its parent by address, which another entry may have taken since.
    if (entry == nullptr || entry->digest != save.name.prefix || !(*entry)[save.name.kind].is_filled()) return {};
    return pool_.contents(save.key.owner.model, save.name.kind, (*entry)[save.name.kind].block);
  }
  std::span<std::byte> target_of(const Restore& restore, const Restore::Read& read) const {
    if (restore.state != Restore::State::reading) return {};
    return pool_.contents(restore.model, read.name.kind, read.block);
  }

  std::deque<Save> saves;
  std::deque<std::shared_ptr<Restore>> restores;

 private:
  BlockPool& pool_;
  PrefixCache& cache_;
};

}  // namespace quire::batch
