#include "batch/block_manager.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace quire::batch {
namespace {

// Enough for a request or two to start without page faults.
constexpr Bytes kIdleSpareBytes = 64 * kMiB;

int blocks_per_sequence(const Group& group) {
  return divide_up(group.traits.preemptible ? group.sequences[0].length() : group.work.max_length, kBlockTokens);
}

// The key of the first block that the sequence does not share yet.
PrefixCache::Key next_key(const Group& group) {
  const Sequence& sequence = group.sequences[0];
  return {group.work.model, group.request->tenant, sequence.shared.empty() ? nullptr : sequence.shared.back(),
          std::span(sequence.tokens).subspan(sequence.shared.size() * kBlockTokens)};
}

// The last token, and any whose output is wanted, must be computed.
int skippable_tokens(const Sequence& sequence) { return std::min(sequence.next_output, sequence.length() - 1); }

int shared_tokens(const Sequence& sequence) { return static_cast<int>(sequence.shared.size()) * kBlockTokens; }

}  // namespace

Bytes group_bytes(const ModelTraits& traits, int width, int tokens) {
  return (traits.cross_blocks + width * divide_up<Bytes>(tokens, kBlockTokens)) * traits.block_bytes;
}

Bytes working_bytes(const Group& group) {
  // A sequence that was cut back keeps its blocks.
  const int blocks = std::max(blocks_per_sequence(group), static_cast<int>(group.sequences[0].block_table.size()));
  return group_bytes(group.traits, group.work.width, blocks * kBlockTokens);
}

BlockManager::BlockManager(std::span<const EngineModel> models, const EngineOptions& options)
    : pool_(models, options.kv_budget), cache_(pool_, static_cast<int>(models.size()), options.prefix_cache) {}

void BlockManager::set_budget(std::optional<Bytes> budget) {
  pool_.set_budget(budget);
  cache_.evict_to_budget();
}

void BlockManager::shed_spares() { pool_.limit_spares(kIdleSpareBytes); }

Bytes BlockManager::missing_bytes(const Group& group) const {
  Bytes missing_blocks = group.traits.cross_blocks - group.cross_block_table.size();
  for (const Sequence& sequence : group.sequences) {
    missing_blocks += std::max<std::ptrdiff_t>(0, blocks_per_sequence(group) - std::ssize(sequence.block_table));
  }
  return (missing_blocks - blocks_in_use_by_others(group)) * group.traits.block_bytes;
}

// A group that holds nothing yet may start with blocks that running sequences hold already. Those cost it nothing.
int BlockManager::blocks_in_use_by_others(const Group& group) const {
  const Sequence& sequence = group.sequences[0];
  if (!group.traits.shares_prefixes || !sequence.block_table.empty()) return 0;
  const PrefixCache::Entry* entry = nullptr;
  int count = 0;
  for (; (count + 1) * kBlockTokens <= skippable_tokens(sequence); ++count) {
    const auto tokens = std::span(sequence.tokens).subspan(count * kBlockTokens);
    entry = cache_.find({group.work.model, group.request->tenant, entry, tokens});
    if (entry == nullptr || entry->ref_count == 0) break;
  }
  return count;
}

void BlockManager::reserve(Group& group) {
  grow(group.cross_block_table, group.traits.cross_blocks, group.work.model);
  for (Sequence& sequence : group.sequences) grow(sequence.block_table, blocks_per_sequence(group), group.work.model);
}

void BlockManager::grow(std::vector<BlockId>& blocks, int count, int model) {
  while (std::ssize(blocks) < count) {
    cache_.make_room(pool_.block_bytes(model));
    blocks.push_back(pool_.allocate(model));
  }
}

int BlockManager::adopt_prefix(Group& group) {
  if (!group.traits.shares_prefixes || !cache_.enabled()) return 0;
  Sequence& sequence = group.sequences[0];
  const int computed_before = sequence.num_computed;
  const int skippable = skippable_tokens(sequence);
  while (shared_tokens(sequence) + kBlockTokens <= skippable) {
    PrefixCache::Entry* entry = cache_.acquire(next_key(group));
    if (entry == nullptr) break;
    if (const std::size_t index = sequence.shared.size(); index < sequence.block_table.size()) {
      pool_.free(group.work.model, sequence.block_table[index]);
      sequence.block_table[index] = entry->block;
    } else {
      sequence.block_table.push_back(entry->block);
    }
    sequence.shared.push_back(entry);
    sequence.num_computed = shared_tokens(sequence);
  }
  return sequence.num_computed - computed_before;
}

void BlockManager::publish_prefix(Group& group) {
  if (!group.traits.shares_prefixes || !cache_.enabled()) return;
  Sequence& sequence = group.sequences[0];
  while (shared_tokens(sequence) + kBlockTokens <=
         std::min(sequence.num_computed, sequence.length() - sequence.num_drafted)) {
    BlockId& block = sequence.block_table[sequence.shared.size()];
    sequence.shared.push_back(cache_.publish(next_key(group), block));
    block = sequence.shared.back()->block;
  }
}

void BlockManager::unshare_rewound(Group& group) {
  Sequence& sequence = group.sequences[0];
  if (sequence.num_computed < shared_tokens(sequence)) {
    truncate(sequence, sequence.num_computed / kBlockTokens, group.work.model);
  }
}

void BlockManager::release(Group& group) {
  for (Sequence& sequence : group.sequences) truncate(sequence, 0, group.work.model);
  for (BlockId block : std::exchange(group.cross_block_table, {})) pool_.free(group.work.model, block);
}

int BlockManager::reserve_for_guesses(Group& group, int count) {
  Sequence& sequence = group.sequences[0];
  const auto room = [&] { return static_cast<int>(sequence.block_table.size()) * kBlockTokens - sequence.length(); };
  try {
    while (room() < count && pool_.within_budget(active_bytes() + group.traits.block_bytes)) {
      grow(sequence.block_table, static_cast<int>(sequence.block_table.size()) + 1, group.work.model);
    }
  } catch (const Error&) {
    // The system refused the memory, and guesses can do without it.
  }
  return std::min(count, room());
}

void BlockManager::release_unneeded(Group& group) {
  Sequence& sequence = group.sequences[0];
  truncate(sequence, divide_up(sequence.length(), kBlockTokens), group.work.model);
}

void BlockManager::truncate(Sequence& sequence, int blocks, int model) {
  while (std::ssize(sequence.block_table) > blocks) {
    if (sequence.block_table.size() > sequence.shared.size()) {
      pool_.free(model, sequence.block_table.back());
    } else {
      cache_.release(sequence.shared.back());
      sequence.shared.pop_back();
    }
    sequence.block_table.pop_back();
  }
  sequence.num_computed = std::min(sequence.num_computed, blocks * kBlockTokens);
}

}  // namespace quire::batch
