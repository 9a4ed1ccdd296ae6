#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "batch/engine.h"

namespace quire::batch {

using execution::BlockKind;
using execution::kNoBlock;

// Hands out the block ids of every model and kind, against one budget in bytes.
//
// An id is in one of three states. A held block belongs to a sequence or to the prefix cache. A spare block is free
// but keeps its memory, so its next use costs no page faults; spares are kept only while they fit the budget beside the
// held blocks. A released block has no memory.
class BlockPool {
 public:
  explicit BlockPool(std::optional<Bytes> budget) : budget_(budget) {}

  // For a number that is new, or whose model has no held or spare blocks.
  void set_model(int index, const EngineModel& model);

  // The block may hold anything. The caller decides whether the budget allows it.
  BlockId allocate(int model, BlockKind kind);
  void free(int model, BlockKind kind, BlockId block);
  // Never while a step runs.
  void copy(int model, BlockKind kind, BlockId from, BlockId to) { blocks_of(model, kind).store->copy(from, to); }
  std::span<std::byte> contents(int model, BlockKind kind, BlockId block) {
    return blocks_of(model, kind).store->contents(block);
  }

  void set_budget(std::optional<Bytes> budget);
  // Releases spare blocks until at most `bytes` of them are left.
  void limit_spares(Bytes bytes);
  void release_spares_of(int model);

  std::optional<Bytes> budget() const { return budget_; }
  bool within_budget(Bytes bytes) const { return !budget_ || bytes <= *budget_; }
  Bytes block_bytes(int model, BlockKind kind) const { return stores_[index_of(model, kind)].block_bytes; }
  Bytes held_bytes(int model) const { return held_by_model_[model]; }
  Bytes held_bytes() const { return held_bytes_; }
  Bytes spare_bytes() const { return spare_bytes_; }

 private:
  struct StoreBlocks {
    execution::BlockStore* store = nullptr;
    Bytes block_bytes = 0;
    std::vector<BlockId> spare;
    std::vector<BlockId> released;
    BlockId ids_made = 0;

    Bytes spare_bytes() const { return spare.size() * block_bytes; }
    BlockId allocate_in_store();
  };

  static std::size_t index_of(int model, BlockKind kind) {
    return model * execution::kBlockKinds.size() + static_cast<std::size_t>(kind);
  }
  StoreBlocks& blocks_of(int model, BlockKind kind) { return stores_[index_of(model, kind)]; }
  void fit_spares_to_budget();
  void release_spare(StoreBlocks& blocks);

  std::vector<StoreBlocks> stores_;  // [model][kind]
  std::optional<Bytes> budget_;
  std::vector<Bytes> held_by_model_;
  Bytes held_bytes_ = 0;
  Bytes spare_bytes_ = 0;
};

}  // namespace quire::batch
