#pragma once

#include <span>
#include <vector>

#include "accel/cpu/attention_pass.h"

namespace quire::accel::cpu {

// Backend's operations over the paged pool, on rows in host memory.
class PagedAttention {
 public:
  explicit PagedAttention(Workers& workers) : workers_(workers) {}

  // The partial results of self-attention over `keys` positions, for each thread.
  static Bytes scratch_bytes_for(int keys, int head_size);

  void self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, HostRows qkv, HostRows output);
  void store(const CacheLayer& cache, BlockTable blocks, int position, HostRows kv, int rows);
  void cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys, HostRows queries,
                       HostRows output);

 private:
  using Task = AttentionTask;

  // Fills runs_.
  void look_up_blocks(const CacheLayer& cache, std::span<const SequenceRows> runs);
  // Fills tasks_.
  void plan(const AttentionSpec& spec);
  template <typename Predicate>
  void store_first(const AttentionPass& pass, const AttentionSpec& spec, const Predicate& left_to_task);
  bool worth_segments(const AttentionPass& pass) const;
  void attend_by_segments(const AttentionPass& pass);

  Workers& workers_;
  std::vector<std::byte*> addresses_;  // of the blocks of runs_, end to end
  std::vector<HostRun> runs_;
  std::vector<Task> tasks_;
  std::vector<Task> stores_;
};

}  // namespace quire::accel::cpu
