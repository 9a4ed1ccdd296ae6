#include "accel/cpu/host_kv_store.h"

#include <cstring>

namespace quire::accel::cpu {
namespace {

constexpr Bytes kKvSlabBytes = 32 * kMiB;

}  // namespace

HostKvStore::HostKvStore(const execution::KvLayout& layout) : KvStore(layout), block_bytes_(layout.block_bytes()) {}

void HostKvStore::allocate(BlockId block) {
  while (std::ssize(addresses_) <= block) {
    const Bytes blocks = divide_up(kKvSlabBytes, block_bytes_);
    slabs_.emplace_back(blocks * block_bytes_);
    for (Bytes index = 0; index < blocks; ++index) addresses_.push_back(slabs_.back().data() + index * block_bytes_);
  }
}

void HostKvStore::release(BlockId block) { release_pages(address(block), block_bytes_); }

void HostKvStore::copy(BlockId from, BlockId to) { std::memcpy(address(to), address(from), block_bytes_); }

}  // namespace quire::accel::cpu
