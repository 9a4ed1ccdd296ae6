#pragma once

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "batch/disk/transfers.h"

namespace quire::batch {

// Carries out a scheduler's transfers late and in parts, and loses blocks as a small or failing disk would.
class FakeDisk : public BlockIndex {
 public:
  explicit FakeDisk(unsigned seed) : random_(seed) {}

  bool contains(const BlockName& name) const override { return blocks_.contains(name); }

  // False when there was nothing to do.
  bool work(Transfers& transfers) {
    const bool has_work = !transfers.saves.empty() || !transfers.restores.empty();
    for (auto count = random_() % 40; count > 0 && !transfers.saves.empty(); --count) {
      const Save& save = transfers.saves.front();
      const std::span<const std::byte> block = transfers.source_of(save);
      if (!block.empty()) blocks_[save.name].assign(block.begin(), block.end());
      transfers.saves.pop_front();
    }
    if (!blocks_.empty() && random_() % 8 == 0)
      blocks_.erase(std::next(blocks_.begin(), static_cast<int>(random_() % blocks_.size())));
    for (auto count = random_() % 12; count > 0 && !transfers.restores.empty(); --count) read_one(transfers);
    return has_work;
  }

  int failed_restores = 0;

 private:
  void read_one(Transfers& transfers) {
    Restore& restore = *transfers.restores.front();
    const Restore::Read& read = restore.reads[next_read_];
    const std::span<std::byte> target = transfers.target_of(restore, read);
    if (!target.empty() && contains(read.name)) {
      std::ranges::copy(blocks_.at(read.name), target.begin());
      ++next_read_;
      if (next_read_ < restore.reads.size()) return;
      restore.state = Restore::State::filled;
    } else {
      restore.state = Restore::State::failed;
      ++failed_restores;
    }
    next_read_ = 0;
    transfers.restores.pop_front();
  }

  std::minstd_rand random_;
  std::map<BlockName, std::vector<std::byte>> blocks_;
  std::size_t next_read_ = 0;
};

}  // namespace quire::batch
