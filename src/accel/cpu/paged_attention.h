#pragma once

#include <optional>
#include <span>
#include <vector>

#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// Backend's operations over the paged pool, on rows in host memory.
class PagedAttention {
 public:
  explicit PagedAttention(Workers& workers) : workers_(workers) {}

  void self_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, HostRows qkv, HostRows output);
  void store(const CacheLayer& cache, std::span<std::byte* const> blocks, int position, HostRows kv, int rows);
  void cross_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, int keys, HostRows queries,
                       HostRows output);

 private:
  // Queries [first, end) of one run and KV head, counted as token x group size + head within the group.
  struct Task {
    const CacheRun* run;
    int kv_head;
    int first;
    int end;
  };
  class Pass;

  void plan(const AttentionSpec& spec, std::span<const CacheRun> runs);

  Workers& workers_;
  std::vector<Task> tasks_;
  std::vector<Task> stores_;
};

}  // namespace quire::accel::cpu
