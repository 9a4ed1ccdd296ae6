#pragma once

#include <optional>
#include <span>

#include "batch/block_pool.h"
#include "batch/group.h"
#include "batch/prefix_cache.h"

namespace quire::batch {

// The bytes of a group whose sequences each hold `tokens`.
Bytes group_bytes(const ModelTraits& traits, int width, int tokens);

// What the group must hold to take its next step, shared blocks included.
Bytes working_bytes(const Group& group);

// The block manager: it moves blocks between groups, the prefix cache and the pool.
class BlockManager {
 public:
  BlockManager(std::span<const EngineModel> models, const EngineOptions& options);

  void set_budget(std::optional<Bytes> budget);
  // For an idle engine, which keeps only a few spare blocks.
  void shed_spares();

  // What active_bytes() would grow by if the group adopted its prefix and took the blocks that it still lacked.
  Bytes missing_bytes(const Group& group) const;
  // Takes those blocks, whatever the budget says.
  void reserve(Group& group);
  // Skips the blocks of the sequence that the cache has, and returns how many tokens that saves.
  int adopt_prefix(Group& group);
  // Shares the sequence's newly filled blocks.
  void publish_prefix(Group& group);
  // After the sequence has gone back into its shared blocks: gives them up from there on.
  void unshare_rewound(Group& group);
  void release(Group& group);

  // Lends blocks for up to `count` guesses, from what is free under the budget. Returns how many guesses then fit.
  int reserve_for_guesses(Group& group, int count);
  // Takes back those that hold none of the sequence's tokens.
  void release_unneeded(Group& group);

  Bytes active_bytes() const { return pool_.held_bytes() - cache_.cached_bytes(); }
  bool over_budget() const { return !pool_.within_budget(active_bytes()); }
  const BlockPool& pool() const { return pool_; }
  const PrefixCache& cache() const { return cache_; }

 private:
  int blocks_in_use_by_others(const Group& group) const;
  void grow(std::vector<BlockId>& blocks, int count, int model);
  void truncate(Sequence& sequence, int blocks, int model);

  BlockPool pool_;
  PrefixCache cache_;
};

}  // namespace quire::batch
