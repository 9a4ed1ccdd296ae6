#include "batch/block_manager.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "batch/resume_points.h"

namespace quire::batch {
namespace {

// Enough for a request or two to start without page faults.
constexpr Bytes kIdleSpareBytes = 64 * kMiB;
// The system takes this much back in a few milliseconds, which other models' steps can wait for.
constexpr Bytes kShedBytes = 32 * kMiB;

int blocks_per_sequence(const Group& group) {
  return divide_up(group.traits.preemptible ? group.sequences[0].length() : group.work.max_length, kBlockTokens);
}

Bytes shortfall(int wanted, std::size_t held) { return std::max(0, wanted - static_cast<int>(held)); }

bool is_kept_point(const Group& group, int boundary) {
  const Worth worth = worth_of_point(group, boundary);
  const bool is_last_of_reply = (*group.sequences[0].shared[boundary - 1])[BlockKind::state].worth == Worth::likely;
  return worth == Worth::likely || (worth == Worth::incidental && is_last_of_reply);
}

}  // namespace

Bytes working_bytes(const Group& group) {
  // A sequence that was cut back keeps its blocks.
  const int blocks = std::max(blocks_per_sequence(group), static_cast<int>(group.sequences[0].block_table.size()));
  return group.traits.cache.request_bytes(Bytes(blocks) * kBlockTokens, group.work.width);
}

BlockManager::BlockManager(const EngineOptions& options, const BlockIndex* disk)
    : pool_(options.kv_budget),
      cache_(pool_, options.prefix_cache),
      disk_(disk),
      tenants_(options.disk_cache.tenants) {}

void BlockManager::add_model(int index, const EngineModel& model) {
  pool_.set_model(index, model);
  cache_.add_model(index);
  identities_.resize(std::max<std::size_t>(identities_.size(), index + 1));
  identities_[index] = model.identity;
}

bool BlockManager::shed_model(int index) {
  cache_.evict_of_model(index, kShedBytes);
  pool_.release_spares_of(index);
  return pool_.held_bytes(index) == 0;
}

void BlockManager::set_budget(std::optional<Bytes> budget) {
  pool_.set_budget(budget);
  cache_.trim();
}

void BlockManager::shed_spares() { pool_.limit_spares(kIdleSpareBytes); }

Bytes BlockManager::missing_bytes(const Group& group) const {
  const execution::CacheShape& shape = group.traits.cache;
  const Sequence& first = group.sequences[0];
  Bytes blocks = shortfall(shape.cross_blocks, group.cross_block_table.size());
  for (const Sequence& sequence : group.sequences)
    blocks += shortfall(blocks_per_sequence(group), sequence.block_table.size());
  // A group that holds nothing yet may start with blocks that running sequences hold already. Those cost it nothing.
  if (first.block_table.empty()) {
    const auto is_in_use = [](PrefixCache::Entry* entry) { return (*entry)[BlockKind::full].ref_count > 0; };
    blocks -= std::ranges::count_if(match_prefix(group).entries, is_in_use);
  }
  const Bytes window_blocks = shortfall(group.wanted_window_blocks(), first.window_table.size());
  const Bytes states = first.state == kNoBlock ? 1 : 0;
  return blocks * shape.block_bytes + window_blocks * shape.window_block_bytes + states * shape.state_bytes;
}

void BlockManager::reserve(Group& group) {
  grow(group, BlockKind::full, group.cross_block_table, group.traits.cache.cross_blocks);
  for (Sequence& sequence : group.sequences)
    grow(group, BlockKind::full, sequence.block_table, blocks_per_sequence(group));
  Sequence& sequence = group.sequences[0];
  grow(group, BlockKind::window, sequence.window_table, group.wanted_window_blocks());
  if (group.lacks_state()) sequence.state = allocate(group, BlockKind::state);
}

BlockId BlockManager::allocate(const Group& group, BlockKind kind) {
  cache_.make_room(group.traits.cache.bytes_of(kind));
  return pool_.allocate(group.work.model, kind);
}

std::optional<BlockId> BlockManager::lend(const Group& group, BlockKind kind) {
  if (!pool_.within_budget(active_bytes() + group.traits.cache.bytes_of(kind))) return std::nullopt;
  try {
    return allocate(group, kind);
  } catch (const Error&) {
    // The system refused the memory, and a borrower can do without it.
    return std::nullopt;
  }
}

void BlockManager::grow(const Group& group, BlockKind kind, std::vector<BlockId>& blocks, int count) {
  while (std::ssize(blocks) < count) blocks.push_back(allocate(group, kind));
}

void BlockManager::confirm_computed(Group& group) {
  if (group.traits.shares_prefixes && cache_.enabled()) publish_blocks(group);
  publish_snapshots(group);
  if (disk_ != nullptr) offer_to_disk(group);
  Sequence& sequence = group.sequences[0];
  const execution::CacheShape& shape = group.traits.cache;
  const int first_needed = shape.window == 0 ? 0 : shape.first_window_block(sequence.num_computed / kBlockTokens);
  for (int& first = sequence.first_window_block; first < first_needed; ++first)
    give_back_window_block(group, first, worth_of_window_block(group, first));
  cache_.trim();
}

void BlockManager::give_back_window_block(Group& group, int index, Worth worth) {
  Sequence& sequence = group.sequences[0];
  const BlockId block = std::exchange(sequence.window_table[index], kNoBlock);
  if (index < std::ssize(sequence.shared)) {
    cache_.release((*sequence.shared[index])[BlockKind::window], worth);
  } else {
    pool_.free(group.work.model, BlockKind::window, block);
  }
}

void BlockManager::follow_decision(Group& group) {
  Sequence& sequence = group.sequences[0];
  const execution::CacheShape& shape = group.traits.cache;
  const int boundary = sequence.num_computed / kBlockTokens;
  const bool has_lost_state = shape.state_bytes > 0 && sequence.num_computed < sequence.state_position;
  const bool has_lost_window = shape.window > 0 && shape.first_window_block(boundary) < sequence.first_window_block;
  if (has_lost_state || has_lost_window || sequence.is_long != group.traits.is_long(sequence.length())) {
    release(group, sequence);
    sequence.is_long = group.traits.is_long(sequence.length());
    return;
  }
  if (boundary < std::ssize(sequence.shared)) truncate(group, sequence, boundary);
  if (shape.state_bytes > 0) sequence.num_computed = sequence.state_position;
}

void BlockManager::release(Group& group) {
  if (const std::shared_ptr<Restore> restore = std::move(group.restore)) restore->state = Restore::State::failed;
  for (Sequence& sequence : group.sequences) release(group, sequence);
  for (BlockId block : std::exchange(group.cross_block_table, {})) pool_.free(group.work.model, BlockKind::full, block);
}

void BlockManager::release(Group& group, Sequence& sequence) {
  for (const StateSnapshot& snapshot : std::exchange(sequence.snapshots, {}))
    pool_.free(group.work.model, BlockKind::state, snapshot.block);
  if (sequence.state != kNoBlock) pool_.free(group.work.model, BlockKind::state, sequence.state);
  sequence.state = kNoBlock;
  sequence.state_position = 0;
  truncate(group, sequence, 0);
}

int BlockManager::reserve_for_guesses(Group& group, int count) {
  Sequence& sequence = group.sequences[0];
  const execution::CacheShape& shape = group.traits.cache;
  // The sequence must be as long, or as short, with its guesses as without.
  if (!sequence.is_long) count = std::min(count, group.traits.longest_short_sequence - sequence.length());
  const auto fit_into = [&](BlockKind kind, std::vector<BlockId>& table) {
    const auto room = [&] { return static_cast<int>(table.size()) * kBlockTokens - sequence.length(); };
    while (room() < count) {
      const std::optional<BlockId> block = lend(group, kind);
      if (!block) break;
      table.push_back(*block);
    }
    count = std::min(count, room());
  };
  fit_into(BlockKind::full, sequence.block_table);
  if (shape.window > 0) fit_into(BlockKind::window, sequence.window_table);
  if (shape.state_bytes > 0 && count > 0) {
    const std::optional<BlockId> before_guesses = lend(group, BlockKind::state);
    if (before_guesses) {
      sequence.snapshots.push_back({.position = sequence.length(), .block = *before_guesses});
    } else {
      count = 0;
    }
  }
  if (count == 0) truncate(group, sequence, divide_up(sequence.length(), kBlockTokens));
  return count;
}

void BlockManager::reserve_snapshots(Group& group, int end) {
  const Bytes state_bytes = group.traits.cache.state_bytes;
  if (state_bytes == 0 || state_bytes > cache_.capacity()) return;
  Sequence& sequence = group.sequences[0];
  for (int boundary = sequence.num_computed / kBlockTokens + 1; boundary * kBlockTokens <= end; ++boundary) {
    if (worth_of_point(group, boundary) == Worth::none) continue;
    if (const std::optional<BlockId> block = lend(group, BlockKind::state))
      sequence.snapshots.push_back({.position = boundary * kBlockTokens, .block = *block});
  }
  std::ranges::sort(sequence.snapshots, {}, &StateSnapshot::position);
}

void BlockManager::undo_wrong_guesses(Group& group) {
  Sequence& sequence = group.sequences[0];
  sequence.num_computed = sequence.length();
  if (group.traits.cache.state_bytes > 0 && sequence.state_position > sequence.length()) {
    // The first snapshot is of the one token that was no guess.
    const StateSnapshot before_guesses = sequence.snapshots.front();
    sequence.snapshots.erase(sequence.snapshots.begin());
    pool_.free(group.work.model, BlockKind::state, sequence.state);
    sequence.state = before_guesses.block;
    sequence.state_position = before_guesses.position;
    sequence.num_computed = before_guesses.position;
  }
  truncate(group, sequence, divide_up(sequence.length(), kBlockTokens));
}

void BlockManager::truncate(Group& group, Sequence& sequence, int blocks) {
  while (std::ssize(sequence.window_table) > blocks) {
    const int last = static_cast<int>(sequence.window_table.size()) - 1;
    if (last >= sequence.first_window_block) give_back_window_block(group, last, Worth::likely);
    sequence.window_table.pop_back();
  }
  sequence.first_window_block = std::min(sequence.first_window_block, blocks);
  while (std::ssize(sequence.block_table) > blocks) {
    if (sequence.block_table.size() > sequence.shared.size()) {
      pool_.free(group.work.model, BlockKind::full, sequence.block_table.back());
    } else {
      // A point outlives the deeper blocks, which would be of no use without it.
      const int boundary = static_cast<int>(sequence.shared.size());
      if (group.traits.cache.forgets() && is_kept_point(group, boundary)) refresh_point(group, boundary);
      cache_.release((*sequence.shared.back())[BlockKind::full], Worth::likely);
      sequence.shared.pop_back();
    }
    sequence.block_table.pop_back();
  }
  sequence.num_computed = std::min(sequence.num_computed, blocks * kBlockTokens);
  sequence.num_offered = std::min(sequence.num_offered, blocks);
  cache_.trim();
}

}  // namespace quire::batch
