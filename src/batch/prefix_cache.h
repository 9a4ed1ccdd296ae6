#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include "batch/block_pool.h"
#include "batch/disk/block_name.h"
#include "execution/formats.h"

namespace quire::batch {

using execution::kBlockTokens;

// Automatic prefix caching. An entry stands for a full block of tokens, is keyed by those and its parent, and is shared
// by every sequence that starts the same way. It always has its full block. It may also have its window block, and a
// snapshot of the recurrent state at its end.
//
// Blocks that no sequence uses stay here until they are evicted: the incidental ones first, and then the least recently
// used. A sequence lets go of its deepest entry first, so an entry is always evicted before its parent.
class PrefixCache {
 public:
  struct Entry;

  // What a sequence's K/V depends on beside its tokens, and whom it belongs to.
  struct Owner {
    int model;
    int tenant;
    bool is_long;  // as in SequenceBlocks
    bool operator==(const Owner&) const = default;
  };

  // The hash is chained through the parent. It only finds candidates: equality compares the rest too.
  struct Key {
    Key(Owner owner, const Entry* parent, std::span<const Token> block_tokens);
    bool operator==(const Key&) const = default;

    std::uint64_t hash;
    Owner owner;
    const Entry* parent;  // null for a sequence's first block
    std::array<Token, kBlockTokens> tokens{};
  };

  // How likely a later request is to need a block that is let go.
  enum class Worth { none, incidental, likely };

  // One block of an entry.
  struct Slot {
    Entry* entry = nullptr;
    BlockKind kind = BlockKind::full;
    BlockId block = kNoBlock;
    int ref_count = 0;
    Worth worth = Worth::none;
    std::list<Slot*>::iterator place;  // among the unused, while it has a block and no references

    bool is_filled() const { return block != kNoBlock; }
  };

  struct Entry {
    const Key* key = nullptr;
    PrefixDigest digest{};  // set only where there is a disk
    std::array<Slot, execution::kBlockKinds.size()> slots;

    Slot& operator[](BlockKind kind) { return slots[static_cast<std::size_t>(kind)]; }
  };

  PrefixCache(BlockPool& pool, Bytes capacity) : pool_(pool), capacity_(capacity) {}

  void add_model(int index) { cached_.resize(std::max<std::size_t>(cached_.size(), index + 1)); }

  bool enabled() const { return capacity_ > 0; }
  Bytes capacity() const { return capacity_; }

  // Null on a miss.
  Entry* find(const Key& key);
  // Makes an empty one on a miss, whose full block must be published at once.
  Entry& find_or_add(const Key& key);

  // Both add a reference, and return the slot's block. Only who holds an entry's full block may hold its others.
  BlockId acquire(Slot& slot);
  // Takes over a fully computed block. If the slot is filled already, the block goes back to the pool.
  BlockId publish(Slot& slot, BlockId block);
  // The slot keeps the highest worth that it has been given. With none, its last reference frees the block. Nothing is
  // evicted until trim().
  void release(Slot& slot, Worth worth);
  // For a slot that has only the caller's reference: the block becomes the caller's own.
  static BlockId take(Slot& slot);
  // Changes the worth of an unused block, which counts as a use. Any other slot stays as it is.
  void revalue(Slot& slot, Worth worth);

  // Evicts until the pool can hold `bytes` more within its budget, or nothing is left to evict.
  void make_room(Bytes bytes);
  // Evicts down to the capacity and the budget.
  void trim();
  // Evicts about `bytes` of one model's blocks, or all that it has.
  void evict_of_model(int model, Bytes bytes);

  Bytes cached_bytes(int model) const { return cached_[model]; }
  Bytes cached_bytes() const { return cached_total_; }

 private:
  struct HashOfKey {
    std::size_t operator()(const Key& key) const { return key.hash; }
  };

  static int model_of(const Slot& slot) { return slot.entry->key->owner.model; }
  std::list<Slot*>& list_of(const Slot& slot) { return slot.worth == Worth::likely ? likely_ : incidental_; }
  void add_to_unused(Slot& slot);
  void remove_from_unused(const Slot& slot);
  void free_block(Slot& slot);
  void evict(Slot& unused);
  void evict_one() { evict(*(incidental_.empty() ? likely_ : incidental_).front()); }

  BlockPool& pool_;
  Bytes capacity_;
  std::unordered_map<Key, Entry, HashOfKey> entries_;
  // The unused blocks, least recently used first.
  std::list<Slot*> incidental_;
  std::list<Slot*> likely_;
  std::vector<Bytes> cached_;
  Bytes cached_total_ = 0;
};

}  // namespace quire::batch
