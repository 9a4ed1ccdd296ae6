#include "batch/block_pool.h"

#include <algorithm>

namespace quire::batch {

void BlockPool::set_model(int index, const EngineModel& model) {
  held_by_model_.resize(std::max<std::size_t>(held_by_model_.size(), index + 1));
  stores_.resize(held_by_model_.size() * execution::kBlockKinds.size());
  for (const BlockKind kind : execution::kBlockKinds) {
    blocks_of(index, kind) = {.store = model.stores[static_cast<std::size_t>(kind)],
                              .block_bytes = model.traits.cache.bytes_of(kind)};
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

void BlockPool::release_spare(StoreBlocks& blocks) {
  const BlockId block = blocks.spare.back();
  blocks.spare.pop_back();
  blocks.store->release(block);
  blocks.released.push_back(block);
  spare_bytes_ -= blocks.block_bytes;
}

void BlockPool::limit_spares(Bytes bytes) {
  while (spare_bytes_ > bytes) release_spare(*std::ranges::max_element(stores_, {}, &StoreBlocks::spare_bytes));
}

void BlockPool::release_spares_of(int model) {
  for (const BlockKind kind : execution::kBlockKinds) {
    StoreBlocks& blocks = blocks_of(model, kind);
    while (!blocks.spare.empty()) release_spare(blocks);
  }
}

}  // namespace quire::batch
