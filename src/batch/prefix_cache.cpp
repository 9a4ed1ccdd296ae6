#include "batch/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace quire::batch {

PrefixCache::Key::Key(Owner owner, const Entry* parent, std::span<const Token> block_tokens)
    : hash(parent != nullptr ? parent->key->hash : owner.model), owner(owner), parent(parent) {
  constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  std::ranges::copy(block_tokens.first<kBlockTokens>(), tokens.begin());
  for (const Token token : tokens) {
    hash = (hash + static_cast<std::uint32_t>(token) + 1) * kOddMultiplier;
    hash ^= hash >> 32;
  }
}

PrefixCache::Entry* PrefixCache::find(const Key& key) {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

PrefixCache::Entry& PrefixCache::find_or_add(const Key& key) {
  const auto [place, is_new] = entries_.try_emplace(key);
  Entry& entry = place->second;
  if (!is_new) return entry;
  entry.key = &place->first;
  for (const BlockKind kind : execution::kBlockKinds) entry[kind] = {.entry = &entry, .kind = kind};
  return entry;
}

BlockId PrefixCache::acquire(Slot& slot) {
  if (slot.ref_count == 0) remove_from_unused(slot);
  ++slot.ref_count;
  return slot.block;
}

BlockId PrefixCache::publish(Slot& slot, BlockId block) {
  if (slot.is_filled()) {
    pool_.free(model_of(slot), slot.kind, block);
    return acquire(slot);
  }
  slot.block = block;
  slot.ref_count = 1;
  return block;
}

void PrefixCache::release(Slot& slot, Worth worth) {
  slot.worth = std::max(slot.worth, worth);
  --slot.ref_count;
  if (slot.ref_count > 0) return;
  if (slot.worth == Worth::none) return free_block(slot);
  add_to_unused(slot);
}

BlockId PrefixCache::take(Slot& slot) {
  slot.ref_count = 0;
  slot.worth = Worth::none;
  return std::exchange(slot.block, kNoBlock);
}

void PrefixCache::revalue(Slot& slot, Worth worth) {
  if (!slot.is_filled() || slot.ref_count > 0) return;
  remove_from_unused(slot);
  slot.worth = worth;
  add_to_unused(slot);
}

void PrefixCache::make_room(Bytes bytes) {
  while (cached_total_ > 0 && !pool_.within_budget(pool_.held_bytes() + bytes)) evict_one();
}

void PrefixCache::trim() {
  while (cached_total_ > capacity_) evict_one();
  make_room(0);
}

void PrefixCache::evict_of_model(int model, Bytes bytes) {
  const Bytes left = cached_[model] - std::min(cached_[model], bytes);
  for (std::list<Slot*>* list : {&incidental_, &likely_}) {
    // An eviction may take later slots with it, but never one of another model.
    auto passed = list->end();
    while (cached_[model] > left) {
      const auto next = passed == list->end() ? list->begin() : std::next(passed);
      if (next == list->end()) break;
      if (model_of(**next) == model) {
        evict(**next);
      } else {
        passed = next;
      }
    }
  }
}

void PrefixCache::add_to_unused(Slot& slot) {
  std::list<Slot*>& list = list_of(slot);
  slot.place = list.insert(list.end(), &slot);
  const Bytes bytes = pool_.block_bytes(model_of(slot), slot.kind);
  cached_[model_of(slot)] += bytes;
  cached_total_ += bytes;
}

void PrefixCache::remove_from_unused(const Slot& slot) {
  list_of(slot).erase(slot.place);
  const Bytes bytes = pool_.block_bytes(model_of(slot), slot.kind);
  cached_[model_of(slot)] -= bytes;
  cached_total_ -= bytes;
}

void PrefixCache::free_block(Slot& slot) { pool_.free(model_of(slot), slot.kind, take(slot)); }

// An entry goes with its full block.
void PrefixCache::evict(Slot& unused) {
  Entry& entry = *unused.entry;
  const bool evicts_entry = unused.kind == BlockKind::full;
  for (Slot& slot : entry.slots) {
    if (!slot.is_filled() || (&slot != &unused && !evicts_entry)) continue;
    remove_from_unused(slot);
    free_block(slot);
  }
  if (evicts_entry) entries_.erase(entries_.find(*entry.key));
}

}  // namespace quire::batch
