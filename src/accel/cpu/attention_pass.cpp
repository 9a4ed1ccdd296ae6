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
      value_norm_(head_norm(spec.value_norm)),
      size_(spec.cache.layout().head_size),
      group_(spec.query_heads / spec.cache.layout().kv_heads),
      // A watcher needs the whole softmax at once.
      segment_keys_(cross_keys.value_or(kSegmentKeys)),
      // An odd number of cache lines, so that the rows fall in different sets.
      score_stride_(round_up(segment_keys_, kBlockTokens) + 16) {}

HeadVector AttentionPass::turned_head(int row, int index, const std::optional<NormView>& norm) const {
  const std::ptrdiff_t turned = spec_.turned_size();
  return {.values = head_at(row, index),
          .norm = norm ? &*norm : nullptr,
          .rotation = spec_.rotations != nullptr ? spec_.rotations + row * turned : nullptr,
          .rotary_size = spec_.turned_size()};
}

void AttentionPass::store(const HostRun& run, int kv_head) const {
  if (spec_.input == AttentionInput::q) return;
  const HeadCache cache = head_cache(spec_.cache, run.blocks, kv_head);
  const int key = spec_.query_heads + kv_head;
  const int value = spec_.input == AttentionInput::qk ? key : key + spec_.cache.layout().kv_heads;
  for (int token = 0; token < run.count; ++token) {
    const int row = run.row + token;
    if (token + kRowsAhead < run.count) {
      prefetch_floats(head_at(row + kRowsAhead, key), size_);
      prefetch_floats(head_at(row + kRowsAhead, value), size_);
    }
    workers_.kernels.store_token(cache, run.position + token, turned_head(row, key, key_norm_),
                                 {.values = head_at(row, value), .norm = value_norm_ ? &*value_norm_ : nullptr});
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
  const int first_key = std::max((first_segment(task) + segment) * segment_keys_, first_key_of(*task.run, task.first));
  const int skipped = first_key / kBlockTokens;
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
  const int skipped = (first_segment(task) + segment) * segment_keys_;
  AttentionTile tile{.cache = head_cache(spec_.cache, run.blocks.subspan(skipped / kBlockTokens), task.kv_head),
                     .next = next,
                     .scale = spec_.scale,
                     .scores = {scratch(task, thread), score_stride_},
                     .keep_weights = run.watched};
  int first = task.first;
  while (keys_of(run, first) <= skipped) ++first;
  int end = task.end;
  while (first_key_of(run, end - 1) >= skipped + segment_keys_) --end;
  for (; first < end; first += kAttentionRows) {
    tile.rows = std::min(kAttentionRows, end - first);
    for (int slot = 0; slot < tile.rows; ++slot) {
      const int query = first + slot;
      float* partial = partials + partial_at(task, query, segment);
      tile.queries[slot] = turned_head(row_of(task, query), head_of(task, query), query_norm_);
      if (spec_.query_factors != nullptr) tile.queries[slot].factor = spec_.query_factors[row_of(task, query)];
      tile.first_keys[slot] = std::max(first_key_of(run, query) - skipped, 0);
      tile.keys[slot] = std::min(keys_of(run, query) - skipped, segment_keys_);
      // A sink counts once, with the query's first segment.
      const bool has_sink = spec_.sinks != nullptr && first_key_of(run, query) >= skipped;
      tile.sinks[slot] = has_sink ? spec_.sinks + head_of(task, query) : nullptr;
      tile.outputs[slot] = has_one_segment(run, query) ? output_of(task, query) : partial;
      tile.statistics[slot] = partial + size_;
    }
    for (int query = first + kAttentionRows; query < std::min(first + 2 * kAttentionRows, end); ++query) {
      prefetch_floats(head_at(row_of(task, query), head_of(task, query)), size_);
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
  const HostRun& run = *task.run;
  for (int query = task.first; query < task.end; ++query) {
    if (!has_one_segment(run, query)) {
      const int first = first_segment(run, query);
      workers_.kernels.merge_partials(partials + partial_at(task, query, first - first_segment(task)),
                                      partial_at(task, task.first, 1), last_segment(run, query) + 1 - first, size_,
                                      output_of(task, query));
    }
    if (!spec_.gated) continue;
    workers_.kernels.gate_by_sigmoid(output_of(task, query), input_[row_of(task, query)] + head_of(task, query) * size_,
                                     size_);
  }
}

}  // namespace quire::accel::cpu
