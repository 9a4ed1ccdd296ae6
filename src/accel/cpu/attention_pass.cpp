#include "accel/cpu/attention_pass.h"

#include <algorithm>

namespace quire::accel::cpu {
namespace {

using execution::kBlockTokens;

constexpr int kSegmentKeys = 16 * kBlockTokens;
// A partial result is a head's output, and then the highest score and the softmax's sum.
constexpr int kPartialExtras = 2;

std::optional<NormView> head_norm(const Norm* norm) {
  if (norm == nullptr) return std::nullopt;
  return NormView{.gain = norm->gain.data(), .bias = nullptr, .epsilon = norm->epsilon, .centred = false};
}

}  // namespace

HeadCache head_cache(const CacheLayer& cache, std::span<std::byte* const> blocks, int kv_head) {
  const execution::KvLayout& layout = cache.layout();
  const Bytes offset = (Bytes(cache.layer) * layout.kv_heads + kv_head) * layout.head_bytes();
  return {.mode = layout.mode,
          .head_size = layout.head_size,
          .stored_size = layout.stored_head_size(),
          .blocks = blocks.data(),
          .key_offset = offset,
          .value_offset = offset + layout.head_key_bytes()};
}

AttentionPass::AttentionPass(Workers& workers, const AttentionSpec& spec, HostRows input, HostRows output,
                             std::optional<int> cross_keys)
    : workers_(workers),
      spec_(spec),
      input_(input),
      output_(output),
      cross_keys_(cross_keys),
      query_norm_(head_norm(spec.query_norm)),
      key_norm_(head_norm(spec.key_norm)),
      size_(spec.cache.layout().head_size),
      group_(spec.query_heads / spec.cache.layout().kv_heads),
      // A watcher needs the whole softmax at once.
      segment_keys_(cross_keys.value_or(kSegmentKeys)),
      // An odd number of cache lines, so that the rows fall in different sets.
      score_stride_(round_up(segment_keys_, kBlockTokens) + 16) {}

HeadVector AttentionPass::head(int row, int index, const std::optional<NormView>& norm) const {
  return {
      .values = input_[row] + static_cast<std::ptrdiff_t>(index) * size_,
      .norm = norm ? &*norm : nullptr,
      .rotation = spec_.rotations != nullptr ? spec_.rotations + static_cast<std::ptrdiff_t>(row) * size_ : nullptr};
}

void AttentionPass::store(const HostRun& run, int kv_head) const {
  const HeadCache cache = head_cache(spec_.cache, run.blocks, kv_head);
  const int key = spec_.query_heads + kv_head;
  for (int token = 0; token < run.count; ++token) {
    const int row = run.row + token;
    if (token + kRowsAhead < run.count) {
      prefetch_floats(input_[row + kRowsAhead] + key * size_, size_);
      prefetch_floats(input_[row + kRowsAhead] + (key + spec_.cache.layout().kv_heads) * size_, size_);
    }
    workers_.kernels.store_token(cache, run.position + token, head(row, key, key_norm_),
                                 head(row, key + spec_.cache.layout().kv_heads, std::nullopt).values);
  }
}

std::size_t AttentionPass::partial_at(const AttentionTask& task, int query, int segment) const {
  return (static_cast<std::size_t>(segment) * (task.end - task.first) + query - task.first) * (size_ + kPartialExtras);
}

std::size_t AttentionPass::partial_floats(const AttentionTask& task) const {
  return partial_at(task, task.first, segments(task));
}

std::size_t AttentionPass::most_partial_floats(int queries, int keys, int head_size) {
  return static_cast<std::size_t>(divide_up(keys, kSegmentKeys)) * queries * (head_size + kPartialExtras);
}

float* AttentionPass::scratch(const AttentionTask& task, int thread) const {
  const std::size_t floats = std::size_t{kAttentionRows} * score_stride_ + partial_floats(task);
  return reinterpret_cast<float*>(workers_.own_scratch(thread, floats * sizeof(float)));
}

NextKeys AttentionPass::keys_at(const AttentionTask& task, int segment) const {
  const int skipped = segment * segment_keys_ / kBlockTokens;
  return {.blocks = task.run->blocks.data() + skipped,
          .count = divide_up(keys_of(*task.run, task.end - 1), kBlockTokens) - skipped,
          .offset = head_cache(spec_.cache, {}, task.kv_head).key_offset};
}

void AttentionPass::attend(const AttentionTask& task, int thread, const AttentionTask* next) const {
  float* partials = scratch(task, thread) + std::ptrdiff_t{kAttentionRows} * score_stride_;
  const int last = segments(task) - 1;
  for (int segment = 0; segment < last; ++segment)
    attend_segment(task, segment, partials, thread, keys_at(task, segment + 1));
  attend_segment(task, last, partials, thread, next != nullptr ? keys_at(*next, 0) : NextKeys{});
  merge(task, partials);
}

void AttentionPass::attend_segment(const AttentionTask& task, int segment, float* partials, int thread,
                                   NextKeys next) const {
  const HostRun& run = *task.run;
  const int skipped = segment * segment_keys_;
  AttentionTile tile{.cache = head_cache(spec_.cache, run.blocks.subspan(skipped / kBlockTokens), task.kv_head),
                     .next = next,
                     .scale = spec_.scale,
                     .scores = {scratch(task, thread), score_stride_},
                     .keep_weights = run.watched};
  int first = task.first;
  while (keys_of(run, first) <= skipped) ++first;
  for (; first < task.end; first += kAttentionRows) {
    tile.rows = std::min(kAttentionRows, task.end - first);
    for (int slot = 0; slot < tile.rows; ++slot) {
      const int query = first + slot;
      float* partial = partials + partial_at(task, query, segment);
      tile.queries[slot] = head(row_of(task, query), head_of(task, query), query_norm_);
      tile.keys[slot] = std::min(keys_of(run, query) - skipped, segment_keys_);
      tile.outputs[slot] = keys_of(run, query) <= segment_keys_ ? output_of(task, query) : partial;
      tile.statistics[slot] = partial + size_;
    }
    for (int query = first + kAttentionRows; query < std::min(first + 2 * kAttentionRows, task.end); ++query) {
      prefetch_floats(input_[row_of(task, query)] + head_of(task, query) * size_, size_);
      prefetch_floats(output_of(task, query), size_);
    }
    workers_.kernels.attend(tile);
    for (int slot = 0; run.watched && slot < tile.rows; ++slot) {
      spec_.watcher(row_of(task, first + slot), head_of(task, first + slot),
                    std::span<const float>(tile.scores[slot], tile.keys[slot]));
    }
  }
}

void AttentionPass::merge(const AttentionTask& task, const float* partials) const {
  for (int query = task.end - 1; query >= task.first && keys_of(*task.run, query) > segment_keys_; --query) {
    workers_.kernels.merge_partials(partials + partial_at(task, query, 0), partial_at(task, task.first, 1),
                                    segments_of(*task.run, query), size_, output_of(task, query));
  }
}

}  // namespace quire::accel::cpu
