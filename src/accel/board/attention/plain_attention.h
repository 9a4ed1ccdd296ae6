#pragma once

#include <optional>
#include <span>

#include "accel/backend.h"

// The reference for the fused kernel: one query at a time, with K and V copied out of their blocks.
namespace quire::accel::board {

// The K and V of one token and KV head, from blocks in fp32 or fp16.
void read_cached(const CacheLayer& cache, BlockTable blocks, int position, int kv_head, const VectorMath& math,
                 float* key, float* value);

// Attends to tokens that are already stored: to `cross_keys` of them, or else causally.
void attend_plainly(const AttentionSpec& spec, std::span<const SequenceRows> runs, std::optional<int> cross_keys,
                    const VectorMath& math, HostRows queries, HostRows output);

}  // namespace quire::accel::board
