#pragma once

#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/pages.h"
#include "execution/block_store.h"

namespace quire::accel {

// The recurrent states of one model's sequences, and their snapshots. Every backend keeps them on the host.
class StateStore final : public execution::BlockStore {
 public:
  // Whole pages, so that a state can be given back by itself.
  static Bytes bytes_for(std::size_t floats) { return round_up(floats * sizeof(float), page_bytes()); }

  explicit StateStore(std::size_t floats) : bytes_(bytes_for(floats)) {}

  // A step reads and writes all of a state, so huge pages waste nothing.
  void allocate(execution::BlockId block) override {
    while (std::ssize(states_) <= block) states_.emplace_back(bytes_, Pages::Size::huge);
  }
  void release(execution::BlockId block) override { release_pages(states_[block].data(), bytes_); }
  void copy(execution::BlockId from, execution::BlockId to) override {
    std::memcpy(address(to), address(from), bytes_);
  }
  std::span<std::byte> contents(execution::BlockId block) override { return {states_[block].data(), bytes_}; }

  float* address(execution::BlockId block) const { return states_[block].data<float>(); }

 private:
  Bytes bytes_;
  std::vector<Pages> states_;  // [block id]
};

}  // namespace quire::accel
