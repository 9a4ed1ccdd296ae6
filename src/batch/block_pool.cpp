#include "batch/block_pool.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace quire::batch {
namespace {

constexpr Bytes kSlabBytes = 32 * kMiB;

}  // namespace

BlockPool::BlockPool(std::span<const Bytes> block_bytes, std::optional<Bytes> budget) : budget_(budget) {
  for (const Bytes bytes : block_bytes) {
    if (bytes == 0 || bytes % page_bytes() != 0) fail(Fault::internal, "a block of {} bytes is not whole pages", bytes);
    arenas_.push_back({.block_bytes = bytes});
  }
}

void BlockPool::Arena::add_slab() {
  const Bytes count = divide_up(kSlabBytes, block_bytes);
  std::byte* const first = slabs.emplace_back(count * block_bytes).data();
  for (Bytes index = count; index-- > 0;) vacant.push_back(first + index * block_bytes);
}

Block BlockPool::take(int model) {
  Arena& arena = arenas_[model];
  const bool reused = !arena.spare.empty();
  if (!reused && arena.vacant.empty()) arena.add_slab();
  std::vector<Block>& source = reused ? arena.spare : arena.vacant;
  Block block = source.back();
  source.pop_back();
  if (reused) spare_bytes_ -= arena.block_bytes;
  arena.held_bytes += arena.block_bytes;
  held_bytes_ += arena.block_bytes;
  fit_spares_to_budget();
  return block;
}

void BlockPool::give_back(int model, Block block) {
  Arena& arena = arenas_[model];
  arena.spare.push_back(block);
  spare_bytes_ += arena.block_bytes;
  arena.held_bytes -= arena.block_bytes;
  held_bytes_ -= arena.block_bytes;
  fit_spares_to_budget();
}

void BlockPool::set_budget(std::optional<Bytes> budget) {
  budget_ = budget;
  fit_spares_to_budget();
}

void BlockPool::fit_spares_to_budget() {
  if (budget_) limit_spares(*budget_ - std::min(*budget_, held_bytes_));
}

void BlockPool::limit_spares(Bytes bytes) {
  while (spare_bytes_ > bytes) {
    Arena& richest = *std::ranges::max_element(
        arenas_, {}, [](const Arena& arena) { return arena.spare.size() * arena.block_bytes; });
    release_pages(richest.spare.back(), richest.block_bytes);
    richest.vacant.push_back(richest.spare.back());
    richest.spare.pop_back();
    spare_bytes_ -= richest.block_bytes;
  }
}

}  // namespace quire::batch
