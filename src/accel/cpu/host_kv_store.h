#pragma once

#include <vector>

#include "accel/kv_store.h"
#include "base/pages.h"

namespace quire::accel::cpu {

// Blocks in host memory. Address space is mapped a slab at a time, and a page is resident only once it is written.
class HostKvStore : public KvStore {
 public:
  explicit HostKvStore(const execution::KvLayout& layout);

  // `store` must be a HostKvStore.
  static const HostKvStore& of(const KvStore& store) { return static_cast<const HostKvStore&>(store); }

  void allocate(BlockId block) override;
  void release(BlockId block) override;
  void copy(BlockId from, BlockId to) override;
  std::span<std::byte> contents(BlockId block) override { return {address(block), block_bytes_}; }

  std::byte* address(BlockId block) const { return addresses_[block]; }

 private:
  Bytes block_bytes_;
  std::vector<Pages> slabs_;
  std::vector<std::byte*> addresses_;  // [block id]
};

}  // namespace quire::accel::cpu
