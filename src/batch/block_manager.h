#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "batch/block_pool.h"
#include "batch/disk/transfers.h"
#include "batch/group.h"
#include "batch/prefix_cache.h"

namespace quire::batch {

// What the group must hold to take its next step, shared blocks included.
Bytes working_bytes(const Group& group);

// The block manager: it moves blocks between groups, the prefix cache and the pool.
class BlockManager {
 public:
  // `disk` may be null.
  BlockManager(const EngineOptions& options, const BlockIndex* disk);

  void add_model(int index, const EngineModel& model);
  // For a model without groups: gives back a part of its blocks, and says whether that was the last.
  bool shed_model(int index);

  void set_budget(std::optional<Bytes> budget);
  // For an idle engine, which keeps only a few spare blocks.
  void shed_spares();

  // At least what active_bytes() would grow by if the group adopted its prefix and took the blocks that it still
  // lacked.
  Bytes missing_bytes(const Group& group) const;
  // Takes those blocks, whatever the budget says.
  void reserve(Group& group);
  // Skips as much of the sequence as the cache lets it, and returns how many tokens that saves.
  int adopt_prefix(Group& group);
  // For a group that has just adopted its prefix, and is about to reserve: gives it a `restore` if the disk has more.
  void look_on_disk(Group& group);
  // Once that group has its blocks.
  void start_restore(Group& group);
  // Once they are filled. Returns how many tokens that saved.
  int finish_restore(Group& group);
  // Once the tokens that were computed are sure to stay: shares the newly filled blocks and the step's snapshots, and
  // gives back what lies behind the window.
  void confirm_computed(Group& group);
  // After a decision: gives up what the sequence cannot go on from. It is then computed again.
  void follow_decision(Group& group);
  void release(Group& group);

  // These two lend blocks for one step, from what is free under the budget.
  // Returns how many of `count` guesses then fit.
  int reserve_for_guesses(Group& group, int count);
  // For each resume point that a chunk which ends at `end` will pass.
  void reserve_snapshots(Group& group, int end);
  // Once the wrong guesses are dropped: takes back the blocks that hold none of the sequence's tokens. A recurrent
  // state that has seen a wrong guess goes back to before all of them.
  void undo_wrong_guesses(Group& group);

  Bytes active_bytes() const { return pool_.held_bytes() - cache_.cached_bytes(); }
  bool over_budget() const { return !pool_.within_budget(active_bytes()); }
  const BlockPool& pool() const { return pool_; }
  const PrefixCache& cache() const { return cache_; }
  Transfers& transfers() { return transfers_; }

 private:
  // What the cache has of a sequence, after the entries that it shares already.
  struct Match {
    std::vector<PrefixCache::Entry*> entries;  // as far as the last point from which it can go on
    int end = 0;                               // the boundary after all that match, usable or not
  };

  // The last token, and any whose output is wanted, must be computed.
  static int skippable_blocks(const Sequence& sequence) {
    return std::min(sequence.next_output, sequence.length() - 1) / kBlockTokens;
  }
  Match match_prefix(const Group& group) const;
  void adopt_window(Group& group, int first_new);
  void adopt_state(Group& group, PrefixCache::Slot& snapshot);
  void refresh_point(Group& group, int point);
  void publish_blocks(Group& group);
  void publish_snapshots(Group& group);
  void give_back_window_block(Group& group, int index, PrefixCache::Worth worth);

  // Of the sequence's last shared entry, or of its start.
  PrefixDigest digest_of_shared(const Group& group) const;
  void offer_to_disk(Group& group);

  BlockId allocate(const Group& group, BlockKind kind);
  std::optional<BlockId> lend(const Group& group, BlockKind kind);
  void grow(const Group& group, BlockKind kind, std::vector<BlockId>& blocks, int count);
  void truncate(Group& group, Sequence& sequence, int blocks);
  void release(Group& group, Sequence& sequence);

  BlockPool pool_;
  mutable PrefixCache cache_;  // a lookup changes nothing, but gives entries that may be changed

  const BlockIndex* const disk_;
  const std::vector<std::string> tenants_;  // as in DiskCacheOptions
  std::vector<std::string> identities_;     // [model]
  Transfers transfers_{pool_, cache_};
};

}  // namespace quire::batch
