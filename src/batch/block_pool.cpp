#include "batch/block_pool.h"

#include <algorithm>

namespace quire::batch {

BlockPool::BlockPool(std::span<const EngineModel> models, std::optional<Bytes> budget)
    : budget_(budget), held_by_model_(models.size()) {
  for (const EngineModel& model : models) {
    for (const BlockKind kind : execution::kBlockKinds) {
      stores_.push_back(
          {.store = model.stores[static_cast<std::size_t>(kind)], .block_bytes = model.traits.cache.bytes_of(kind)});
    }
  }
}

// The id leaves the list only once the store has agreed, so a refusal loses none.
BlockId BlockPool::StoreBlocks::allocate_in_store() {
  if (released.empty()) {
    released.push_back(ids_made);
    ++ids_made;
  }
  const BlockId block = released.back();
  store->allocate(block);
  released.pop_back();
  return block;
}

BlockId BlockPool::allocate(int model, BlockKind kind) {
  StoreBlocks& blocks = blocks_of(model, kind);
  if (blocks.spare.empty()) {
    blocks.spare.push_back(blocks.allocate_in_store());
    spare_bytes_ += blocks.block_bytes;
  }
  const BlockId block = blocks.spare.back();
  blocks.spare.pop_back();
  spare_bytes_ -= blocks.block_bytes;
  held_by_model_[model] += blocks.block_bytes;
  held_bytes_ += blocks.block_bytes;
  fit_spares_to_budget();
  return block;
}

void BlockPool::free(int model, BlockKind kind, BlockId block) {
  StoreBlocks& blocks = blocks_of(model, kind);
  blocks.spare.push_back(block);
  spare_bytes_ += blocks.block_bytes;
  held_by_model_[model] -= blocks.block_bytes;
  held_bytes_ -= blocks.block_bytes;
  fit_spares_to_budget();
}

void BlockPool::set_budget(std::optional<Bytes> budget) {
  budget_ = budget;
  fit_spares_to_budget();
}

void BlockPool::fit_spares_to_budget() {
  if (budget_) limit_spares(*budget_ - std::min(*budget_, held_bytes_));
}

void BlockPool::limit_spares(Bytes bytes) {
  while (spare_bytes_ > bytes) {
    StoreBlocks& richest = *std::ranges::max_element(stores_, {}, &StoreBlocks::spare_bytes);
    const BlockId block = richest.spare.back();
    richest.spare.pop_back();
    richest.store->release(block);
    richest.released.push_back(block);
    spare_bytes_ -= richest.block_bytes;
  }
}

}  // namespace quire::batch
