#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "batch/engine.h"

namespace quire::batch {

// Hands out the block ids of every model, against one budget in bytes.
//
// An id is in one of three states. A held block belongs to a sequence or to the prefix cache. A spare block is free
// but keeps its memory, so its next use costs no page faults; spares are kept only while they fit the budget beside the
// held blocks. A released block has no memory.
class BlockPool {
 public:
  BlockPool(std::span<const EngineModel> models, std::optional<Bytes> budget);

  // The block may hold anything. The caller decides whether the budget allows it.
  BlockId allocate(int model);
  void free(int model, BlockId block);

  void set_budget(std::optional<Bytes> budget);
  // Releases spare blocks until at most `bytes` of them are left.
  void limit_spares(Bytes bytes);

  std::optional<Bytes> budget() const { return budget_; }
  bool within_budget(Bytes bytes) const { return !budget_ || bytes <= *budget_; }
  Bytes block_bytes(int model) const { return models_[model].block_bytes; }
  Bytes held_bytes(int model) const { return models_[model].held_bytes; }
  Bytes held_bytes() const { return held_bytes_; }
  Bytes spare_bytes() const { return spare_bytes_; }

 private:
  struct ModelBlocks {
    execution::BlockStore* store = nullptr;
    Bytes block_bytes = 0;
    Bytes held_bytes = 0;
    std::vector<BlockId> spare;
    std::vector<BlockId> released;
    BlockId ids_made = 0;

    Bytes spare_bytes() const { return spare.size() * block_bytes; }
    BlockId allocate_in_store();
  };

  void fit_spares_to_budget();

  std::vector<ModelBlocks> models_;
  std::optional<Bytes> budget_;
  Bytes held_bytes_ = 0;
  Bytes spare_bytes_ = 0;
};

}  // namespace quire::batch
