#pragma once

#include <vector>

#include "execution/block_store.h"
#include "execution/formats.h"

namespace quire::accel {

using execution::BlockId;
using execution::BlockTable;

// One model's KV blocks, wherever its backend keeps them.
class KvStore : public execution::BlockStore {
 public:
  explicit KvStore(const execution::KvLayout& layout) : layout_(layout) {}

  const execution::KvLayout& layout() const { return layout_; }

 private:
  execution::KvLayout layout_;
};

// Allocates blocks [first, first + count) and returns their table, for a pass that runs outside the engine.
inline std::vector<BlockId> allocate_blocks(KvStore& store, BlockId first, int count) {
  std::vector<BlockId> table;
  for (BlockId block = first; block < first + count; ++block) {
    store.allocate(block);
    table.push_back(block);
  }
  return table;
}

}  // namespace quire::accel
