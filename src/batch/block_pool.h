#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/pages.h"
#include "batch/work.h"

namespace quire::batch {

// One ledger in bytes over an arena for each model. A block that comes back stays resident as a spare, so that its
// next use costs no page faults, but only while held and spare blocks together are within the budget.
class BlockPool {
 public:
  BlockPool(std::span<const Bytes> block_bytes, std::optional<Bytes> budget);

  // The block may hold anything. The caller decides whether the budget allows it.
  Block take(int model);
  void give_back(int model, Block block);

  void set_budget(std::optional<Bytes> budget);
  // Returns spare blocks to the kernel until at most `bytes` of them are left.
  void limit_spares(Bytes bytes);

  std::optional<Bytes> budget() const { return budget_; }
  bool within_budget(Bytes bytes) const { return !budget_ || bytes <= *budget_; }
  Bytes block_bytes(int model) const { return arenas_[model].block_bytes; }
  Bytes held_bytes(int model) const { return arenas_[model].held_bytes; }
  Bytes held_bytes() const { return held_bytes_; }
  Bytes spare_bytes() const { return spare_bytes_; }

 private:
  struct Arena {
    Bytes block_bytes = 0;
    Bytes held_bytes = 0;
    std::vector<Pages> slabs;
    std::vector<Block> spare;
    std::vector<Block> vacant;  // mapped, but not resident

    void add_slab();
  };

  void fit_spares_to_budget();

  std::vector<Arena> arenas_;
  std::optional<Bytes> budget_;
  Bytes held_bytes_ = 0;
  Bytes spare_bytes_ = 0;
};

}  // namespace quire::batch
