#pragma once

#include <algorithm>
#include <optional>

#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// A run with its block table turned into addresses, which is how the kernels read it.
struct HostRun : SequenceRows {
  std::span<std::byte* const> blocks;
};

// Queries [first, end) of one run and KV head, counted as token x group size + head within the group.
struct AttentionTask {
  const HostRun* run;
  int kv_head;
  int first;
  int end;
};

HeadCache head_cache(const CacheLayer& cache, std::span<std::byte* const> blocks, int kv_head);

// One attention call's arguments, and what a thread does with a task of it.
//
// A sequence's keys are cut into segments from position 0. Each gives a partial result, and those are merged in order.
// So one segment's K and V stay in the cache for many queries, or several threads share one query, with the same bits.
class AttentionPass {
 public:
  AttentionPass(Workers& workers, const AttentionSpec& spec, HostRows input, HostRows output,
                std::optional<int> cross_keys);

  // The most that partial_floats() gives for `queries` queries of `keys` keys.
  static std::size_t most_partial_floats(int queries, int keys, int head_size);

  void store(const HostRun& run, int kv_head) const;
  // `next` is the task that the thread does afterwards, if that is known.
  void attend(const AttentionTask& task, int thread, const AttentionTask* next = nullptr) const;

  // attend(), in parts. `partials` has partial_floats(task) floats, and `segment` counts from the task's first.
  int segments(const AttentionTask& task) const {
    return last_segment(*task.run, task.end - 1) + 1 - first_segment(task);
  }
  std::size_t partial_floats(const AttentionTask& task) const;
  void attend_segment(const AttentionTask& task, int segment, float* partials, int thread, NextKeys next = {}) const;
  void merge(const AttentionTask& task, const float* partials) const;

 private:
  int keys_of(const HostRun& run, int query) const { return cross_keys_.value_or(run.position + query / group_ + 1); }
  int first_key_of(const HostRun& run, int query) const {
    return spec_.window > 0 ? std::max(0, keys_of(run, query) - spec_.window) : 0;
  }
  int first_segment(const HostRun& run, int query) const { return first_key_of(run, query) / segment_keys_; }
  int first_segment(const AttentionTask& task) const { return first_segment(*task.run, task.first); }
  int last_segment(const HostRun& run, int query) const { return (keys_of(run, query) - 1) / segment_keys_; }
  bool has_one_segment(const HostRun& run, int query) const {
    return first_segment(run, query) == last_segment(run, query);
  }
  int row_of(const AttentionTask& task, int query) const { return task.run->row + query / group_; }
  int head_of(const AttentionTask& task, int query) const { return task.kv_head * group_ + query % group_; }
  float* output_of(const AttentionTask& task, int query) const {
    return output_[row_of(task, query)] + head_of(task, query) * size_;
  }
  NextKeys keys_at(const AttentionTask& task, int segment) const;
  std::size_t partial_at(const AttentionTask& task, int query, int segment) const;
  float* head_at(int row, int index) const { return input_[row] + spec_.first_query_column() + index * size_; }
  HeadVector turned_head(int row, int index, const std::optional<NormView>& norm) const;
  // A thread's scratch is its scores, and then a task's partials.
  float* scratch(const AttentionTask& task, int thread) const;

  Workers& workers_;
  const AttentionSpec& spec_;
  HostRows input_;
  HostRows output_;
  std::optional<int> cross_keys_;
  std::optional<NormView> query_norm_;
  std::optional<NormView> key_norm_;
  std::optional<NormView> value_norm_;
  int size_;
  int group_;
  int segment_keys_;
  int score_stride_;
};

}  // namespace quire::accel::cpu
