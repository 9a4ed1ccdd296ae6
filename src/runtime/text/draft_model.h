#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/decoder_runner.h"

namespace quire::runtime {

// A small model that guesses a large one's tokens. Its K and V use the same block ids as the large model's, so they are
// shared, cached and given up together. They are computed only when guesses are wanted.
class DraftModel final : public execution::BlockStore {
 public:
  // `size_ratio` is the large model's weights over the small one's. Both runners must outlive it.
  DraftModel(DecoderRunner& target, DecoderRunner& draft, double size_ratio);

  // A block is the large model's full block, and one of each kind that the small one has.
  Bytes block_bytes() const;
  void allocate(execution::BlockId block) override;
  void release(execution::BlockId block) override;
  void copy(execution::BlockId from, execution::BlockId to) override;
  // The large model's part. The marks tell when the small one's must be computed again.
  std::span<std::byte> contents(execution::BlockId block) override { return stores_.front()->contents(block); }

  void draft(batch::DraftJob& job);

 private:
  std::uint32_t& mark_at(const batch::DraftJob& job, int position);
  accel::Rows compute(const batch::DraftJob& job, int first, int end, int outputs);

  DecoderRunner& target_;
  DecoderRunner& draft_;
  double size_ratio_;
  std::vector<accel::KvStore*> stores_;
  // [block][slot]: a hash of all the tokens up to the one whose K and V the draft model left there.
  std::vector<std::array<std::uint32_t, execution::kBlockTokens>> marks_;
  std::vector<std::uint32_t> wanted_marks_;  // [position], of the job in hand
};

}  // namespace quire::runtime
