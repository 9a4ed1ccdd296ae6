// The part of the BlockManager that takes blocks from the prefix cache, and gives it new ones.

#include <algorithm>
#include <utility>

#include "batch/block_manager.h"
#include "batch/resume_points.h"

namespace quire::batch {
namespace {

using CacheEntry = PrefixCache::Entry;

PrefixCache::Key key_of_block(const Group& group, const CacheEntry* parent, std::size_t index) {
  const Sequence& sequence = group.sequences[0];
  return {{.model = group.work.model, .tenant = group.request->tenant, .is_long = sequence.is_long},
          parent,
          std::span(sequence.tokens).subspan(index * kBlockTokens)};
}

CacheEntry* last_shared(const Sequence& sequence) { return sequence.shared.empty() ? nullptr : sequence.shared.back(); }

}  // namespace

BlockManager::Match BlockManager::match_prefix(const Group& group) const {
  const Sequence& sequence = group.sequences[0];
  Match match{.end = static_cast<int>(sequence.shared.size())};
  if (!group.traits.shares_prefixes || !cache_.enabled()) return match;

  PointSearch search(group);
  for (CacheEntry* entry = last_shared(sequence); search.end() < skippable_blocks(sequence);) {
    entry = cache_.find(key_of_block(group, entry, search.end()));
    if (entry == nullptr) break;
    match.entries.push_back(entry);
    search.pass_block((*entry)[BlockKind::window].is_filled(), (*entry)[BlockKind::state].is_filled());
  }
  match.entries.resize(search.point() - sequence.shared.size());
  match.end = search.end();
  return match;
}

int BlockManager::adopt_prefix(Group& group) {
  Sequence& sequence = group.sequences[0];
  const execution::CacheShape& shape = group.traits.cache;
  if (shape.forgets()) group.deepest_cacheable_point = deepest_point_within(shape, cache_.capacity());
  const Match match = match_prefix(group);
  const std::size_t shared_before = sequence.shared.size();
  const int boundary = static_cast<int>(shared_before + match.entries.size());
  // Two requests part here, so a third may well do so too.
  if (match.end - boundary >= kBlocksBetweenPoints) group.branch_point = match.end;
  if (match.entries.empty()) return 0;

  // All that is wanted is acquired first, since making room for a state may evict the rest.
  for (CacheEntry* entry : match.entries) {
    const BlockId block = cache_.acquire((*entry)[BlockKind::full]);
    if (const std::size_t index = sequence.shared.size(); index < sequence.block_table.size()) {
      pool_.free(group.work.model, BlockKind::full, std::exchange(sequence.block_table[index], block));
    } else {
      sequence.block_table.push_back(block);
    }
    sequence.shared.push_back(entry);
  }
  PrefixCache::Slot& snapshot = (*match.entries.back())[BlockKind::state];
  if (shape.state_bytes > 0) cache_.acquire(snapshot);
  if (shape.window > 0) adopt_window(group, static_cast<int>(shared_before));
  if (shape.state_bytes > 0) adopt_state(group, snapshot);
  // A long run of tool calls never uses the point that the user's next turn will need, so it would grow old.
  for (const int point : likely_points(group)) {
    if (shape.forgets() && point <= boundary) refresh_point(group, point);
  }
  cache_.trim();
  return boundary * kBlockTokens - std::exchange(sequence.num_computed, boundary * kBlockTokens);
}

// Makes the window that of the last shared entry. Those from `first_new` on were not shared before.
void BlockManager::adopt_window(Group& group, int first_new) {
  Sequence& sequence = group.sequences[0];
  std::vector<BlockId>& table = sequence.window_table;
  const int end = static_cast<int>(sequence.shared.size());
  const int first = group.traits.cache.first_window_block(end);
  table.resize(std::max<std::size_t>(table.size(), end), kNoBlock);
  for (int index = first_new; index < end; ++index) {
    if (table[index] != kNoBlock) pool_.free(group.work.model, BlockKind::window, table[index]);
    table[index] = index < first ? kNoBlock : cache_.acquire((*sequence.shared[index])[BlockKind::window]);
  }
  for (int index = sequence.first_window_block; index < std::min(first, first_new); ++index)
    give_back_window_block(group, index, worth_of_window_block(group, index));
  sequence.first_window_block = first;
}

// Where the budget has no room for both, the sequence takes the snapshot itself.
void BlockManager::adopt_state(Group& group, PrefixCache::Slot& snapshot) {
  Sequence& sequence = group.sequences[0];
  sequence.state_position = static_cast<int>(sequence.shared.size()) * kBlockTokens;
  if (sequence.state == kNoBlock) sequence.state = lend(group, BlockKind::state).value_or(kNoBlock);
  if (sequence.state == kNoBlock) {
    sequence.state = PrefixCache::take(snapshot);
    return;
  }
  pool_.copy(group.work.model, BlockKind::state, snapshot.block, sequence.state);
  cache_.release(snapshot, Worth::likely);
}

// The sequence must share the entries before the point.
void BlockManager::refresh_point(Group& group, int point) {
  const std::vector<CacheEntry*>& shared = group.sequences[0].shared;
  const execution::CacheShape& shape = group.traits.cache;
  cache_.revalue((*shared[point - 1])[BlockKind::state], Worth::likely);
  for (int block = shape.first_window_block(point); block < point; ++block)
    cache_.revalue((*shared[block])[BlockKind::window], Worth::likely);
}

void BlockManager::publish_blocks(Group& group) {
  Sequence& sequence = group.sequences[0];
  for (int index = static_cast<int>(sequence.shared.size()); index < sequence.num_computed / kBlockTokens; ++index) {
    CacheEntry& entry = cache_.find_or_add(key_of_block(group, last_shared(sequence), index));
    if (disk_ != nullptr) entry.digest = digest_after(digest_of_shared(group), entry.key->tokens);
    sequence.shared.push_back(&entry);
    sequence.block_table[index] = cache_.publish(entry[BlockKind::full], sequence.block_table[index]);
    // A sequence that came from disk never had the window blocks before its window.
    if (group.traits.cache.window > 0 && index >= sequence.first_window_block)
      sequence.window_table[index] = cache_.publish(entry[BlockKind::window], sequence.window_table[index]);
  }
}

// A reply's latest snapshot is likely to be needed, until there is a later one.
void BlockManager::publish_snapshots(Group& group) {
  Sequence& sequence = group.sequences[0];
  for (const StateSnapshot& snapshot : std::exchange(sequence.snapshots, {})) {
    const int boundary = snapshot.position / kBlockTokens;
    const bool ends_entry = snapshot.position % kBlockTokens == 0 && boundary <= std::ssize(sequence.shared);
    if (!ends_entry || worth_of_point(group, boundary) == Worth::none) {
      pool_.free(group.work.model, BlockKind::state, snapshot.block);
      continue;
    }
    if (const int earlier = boundary - kBlocksBetweenPoints; worth_of_point(group, earlier) == Worth::incidental)
      cache_.revalue((*sequence.shared[earlier - 1])[BlockKind::state], Worth::incidental);
    PrefixCache::Slot& slot = (*sequence.shared[boundary - 1])[BlockKind::state];
    cache_.publish(slot, snapshot.block);
    cache_.release(slot, Worth::likely);
  }
}

}  // namespace quire::batch
