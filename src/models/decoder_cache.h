#pragma once

#include <memory>
#include <vector>

#include "accel/state_store.h"
#include "models/decoder.h"

namespace quire::models {

// The stores behind a decoder's block ids. Those of kinds that it does not have are null.
struct DecoderCache {
  DecoderCache(accel::Backend& backend, const Decoder& decoder, execution::KvMode mode);

  execution::CacheShape shape;
  std::unique_ptr<accel::KvStore> full;
  std::unique_ptr<accel::KvStore> window;
  std::unique_ptr<accel::StateStore> state;
};

// A cache that holds one sequence of up to `tokens`, for passes that run outside the engine.
class LoneSequence {
 public:
  LoneSequence(accel::Backend& backend, const Decoder& decoder, execution::KvMode mode, int tokens);

  const DecoderCache& cache() const { return cache_; }
  // Its cross blocks start as zeros.
  execution::SequenceBlocks blocks() const {
    return {.table = table_, .cross_table = cross_table_, .window_table = table_, .state = 0};
  }

 private:
  DecoderCache cache_;
  std::vector<accel::BlockId> table_;  // of full and of window blocks
  std::vector<accel::BlockId> cross_table_;
};

}  // namespace quire::models
