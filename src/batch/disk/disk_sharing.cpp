// The part of the BlockManager that asks the disk for blocks, and offers it new ones.

#include <algorithm>
#include <utility>

#include "batch/block_manager.h"
#include "batch/resume_points.h"

namespace quire::batch {
namespace {

// A disk that is this far behind misses blocks. They are offered again when a prompt next uses them.
constexpr std::size_t kMostPendingSaves = 8192;

// A block counts as older than those before it, without which it is of no use.
LastUse last_use_at(const Group& group, int boundary) {
  return group.request->arrival - std::chrono::microseconds(boundary);
}

}  // namespace

PrefixDigest BlockManager::digest_of_shared(const Group& group) const {
  const Sequence& sequence = group.sequences[0];
  if (!sequence.shared.empty()) return sequence.shared.back()->digest;
  const std::string_view tenant = tenants_.empty() ? std::string_view() : tenants_.at(group.request->tenant);
  return digest_of_start(identities_[group.work.model], tenant, sequence.is_long);
}

void BlockManager::look_on_disk(Group& group) {
  if (disk_ == nullptr || !group.traits.shares_prefixes || !cache_.enabled()) return;
  Sequence& sequence = group.sequences[0];
  const execution::CacheShape& shape = group.traits.cache;
  const int shared = static_cast<int>(sequence.shared.size());

  std::vector<PrefixDigest> digests;
  PointSearch search(group);
  for (PrefixDigest digest = digest_of_shared(group); search.end() < skippable_blocks(sequence);) {
    const std::size_t position = std::size_t{kBlockTokens} * search.end();
    digest = digest_after(digest, std::span(sequence.tokens).subspan(position, kBlockTokens));
    if (!disk_->contains({digest, BlockKind::full})) break;
    digests.push_back(digest);
    search.pass_block(disk_->contains({digest, BlockKind::window}), disk_->contains({digest, BlockKind::state}));
  }
  const int point = search.point();
  if (search.end() - point >= kBlocksBetweenPoints) group.branch_point = std::max(group.branch_point, search.end());
  if (point == shared) return;

  digests.resize(point - shared);
  group.restore = std::make_shared<Restore>(Restore{.model = group.work.model, .digests = std::move(digests)});
  if (shape.window == 0) return;
  // The window moves to the point now, so that its blocks are those that the group reserves.
  const int first = shape.first_window_block(point);
  for (int index = sequence.first_window_block; index < std::min(first, shared); ++index)
    give_back_window_block(group, index, worth_of_window_block(group, index));
  sequence.window_table.resize(std::max(first, shared), kNoBlock);
  sequence.first_window_block = first;
}

void BlockManager::start_restore(Group& group) {
  const Sequence& sequence = group.sequences[0];
  Restore& restore = *group.restore;
  int index = static_cast<int>(sequence.shared.size());
  for (const PrefixDigest& digest : restore.digests) {
    restore.reads.push_back({{digest, BlockKind::full}, sequence.block_table[index], last_use_at(group, index + 1)});
    if (group.traits.cache.window > 0 && index >= sequence.first_window_block)
      restore.reads.push_back(
          {{digest, BlockKind::window}, sequence.window_table[index], last_use_at(group, index + 1)});
    ++index;
  }
  if (group.traits.cache.state_bytes > 0)
    restore.reads.push_back({{restore.digests.back(), BlockKind::state}, sequence.state, last_use_at(group, index)});
  restore.state = Restore::State::reading;
  transfers_.restores.push_back(group.restore);
}

int BlockManager::finish_restore(Group& group) {
  Sequence& sequence = group.sequences[0];
  const int position = static_cast<int>(sequence.shared.size() + group.restore->digests.size()) * kBlockTokens;
  const int restored = position - sequence.num_computed;
  group.restore.reset();
  sequence.num_computed = position;
  sequence.state_position = position;
  // With a snapshot in memory, the next such prompt needs no disk.
  const bool keeps_snapshot = sequence.state != kNoBlock && group.traits.cache.state_bytes <= cache_.capacity();
  if (const std::optional<BlockId> snapshot = keeps_snapshot ? lend(group, BlockKind::state) : std::nullopt) {
    pool_.copy(group.work.model, BlockKind::state, sequence.state, *snapshot);
    sequence.snapshots.push_back({.position = position, .block = *snapshot});
  }
  confirm_computed(group);
  return restored;
}

// Blocks are saved as they are computed, since an eviction cannot wait for a disk. Offering one that is there already
// marks it as used.
void BlockManager::offer_to_disk(Group& group) {
  Sequence& sequence = group.sequences[0];
  const execution::CacheShape& shape = group.traits.cache;
  for (; sequence.num_offered < std::ssize(sequence.shared); ++sequence.num_offered) {
    const int boundary = sequence.num_offered + 1;
    const LastUse last_use = last_use_at(group, boundary);
    const auto offer = [&](int index, BlockKind kind) {
      const PrefixCache::Entry& entry = *sequence.shared[index];
      if (transfers_.saves.size() >= kMostPendingSaves) return;
      transfers_.saves.push_back({.key = *entry.key, .name = {entry.digest, kind}, .last_use = last_use});
    };
    offer(boundary - 1, BlockKind::full);
    if (!shape.forgets() || worth_of_point(group, boundary) != Worth::likely) continue;
    if (shape.state_bytes > 0) offer(boundary - 1, BlockKind::state);
    if (shape.window == 0) continue;
    for (int index = shape.first_window_block(boundary); index < boundary; ++index) offer(index, BlockKind::window);
  }
}

}  // namespace quire::batch
