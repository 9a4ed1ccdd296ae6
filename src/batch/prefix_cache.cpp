#include "batch/prefix_cache.h"

#include <algorithm>

namespace quire::batch {

PrefixCache::Key::Key(int model, int tenant, const Entry* parent, std::span<const Token> block_tokens)
    : hash(parent != nullptr ? parent->key->hash : model), model(model), tenant(tenant), parent(parent) {
  constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  std::ranges::copy(block_tokens.first<kBlockTokens>(), tokens.begin());
  for (const Token token : tokens) {
    hash = (hash + static_cast<std::uint32_t>(token) + 1) * kOddMultiplier;
    hash ^= hash >> 32;
  }
}

const PrefixCache::Entry* PrefixCache::find(const Key& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

PrefixCache::Entry* PrefixCache::acquire(const Key& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  if (entry.ref_count == 0) remove_from_unused(entry);
  ++entry.ref_count;
  return &entry;
}

PrefixCache::Entry* PrefixCache::publish(const Key& key, BlockId block) {
  if (Entry* twin = acquire(key)) {
    pool_.free(key.model, block);
    return twin;
  }
  auto& [stored_key, entry] = *entries_.try_emplace(key).first;
  entry.key = &stored_key;
  entry.block = block;
  return &entry;
}

void PrefixCache::release(Entry* entry) {
  --entry->ref_count;
  if (entry->ref_count > 0) return;
  const int model = entry->key->model;
  entry->place = unused_.insert(unused_.end(), entry);
  cached_[model] += pool_.block_bytes(model);
  cached_total_ += pool_.block_bytes(model);
  while (cached_total_ > capacity_) evict_oldest();
  evict_to_budget();
}

void PrefixCache::make_room(Bytes bytes) {
  while (!unused_.empty() && !pool_.within_budget(pool_.held_bytes() + bytes)) evict_oldest();
}

void PrefixCache::remove_from_unused(const Entry& entry) {
  const int model = entry.key->model;
  unused_.erase(entry.place);
  cached_[model] -= pool_.block_bytes(model);
  cached_total_ -= pool_.block_bytes(model);
}

void PrefixCache::evict_oldest() {
  const Entry& entry = *unused_.front();
  remove_from_unused(entry);
  pool_.free(entry.key->model, entry.block);
  entries_.erase(entries_.find(*entry.key));
}

}  // namespace quire::batch
