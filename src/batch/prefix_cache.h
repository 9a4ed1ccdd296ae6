#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include "batch/block_pool.h"
#include "execution/formats.h"

namespace quire::batch {

using execution::kBlockTokens;

// Automatic prefix caching. A full block is keyed by its tokens and its parent block, and shared by every sequence that
// starts the same way. Blocks that no sequence uses stay here until they are evicted, least recently used first.
// A sequence lets go of its deepest block first, so a block is always evicted before its parent.
class PrefixCache {
 public:
  struct Entry;

  // The hash is chained through the parent. It only finds candidates: equality compares the rest too.
  struct Key {
    Key(int model, int tenant, const Entry* parent, std::span<const Token> block_tokens);
    bool operator==(const Key&) const = default;

    std::uint64_t hash;
    int model;
    int tenant;
    const Entry* parent;  // null for a sequence's first block
    std::array<Token, kBlockTokens> tokens{};
  };

  struct Entry {
    const Key* key = nullptr;
    BlockId block = 0;
    int ref_count = 1;
    std::list<Entry*>::iterator place;  // in unused_, while it has no references
  };

  PrefixCache(BlockPool& pool, int models, Bytes capacity) : pool_(pool), capacity_(capacity), cached_(models) {}

  bool enabled() const { return capacity_ > 0; }

  // Both give null on a miss. Only acquire() adds a reference.
  const Entry* find(const Key& key) const;
  Entry* acquire(const Key& key);
  // Takes over a fully computed block. If a block with the same key is here already, the block goes back to the pool.
  Entry* publish(const Key& key, BlockId block);
  void release(Entry* entry);
  // Evicts until the pool can hold `bytes` more within its budget, or nothing is left to evict.
  void make_room(Bytes bytes);
  void evict_to_budget() { make_room(0); }

  Bytes cached_bytes(int model) const { return cached_[model]; }
  Bytes cached_bytes() const { return cached_total_; }

 private:
  struct HashOfKey {
    std::size_t operator()(const Key& key) const { return key.hash; }
  };

  void remove_from_unused(const Entry& entry);
  void evict_oldest();

  BlockPool& pool_;
  Bytes capacity_;
  std::unordered_map<Key, Entry, HashOfKey> entries_;
  std::list<Entry*> unused_;  // least recently used first
  std::vector<Bytes> cached_;
  Bytes cached_total_ = 0;
};

}  // namespace quire::batch
