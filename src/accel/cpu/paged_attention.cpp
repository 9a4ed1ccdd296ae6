#include "accel/cpu/paged_attention.h"

#include <algorithm>

namespace quire::accel::cpu {
namespace {

using execution::kBlockTokens;

constexpr int kQueriesPerTask = 4 * kAttentionRows;
constexpr int kBundlesPerThread = 8;

HeadCache head_cache(const CacheLayer& cache, std::span<std::byte* const> blocks, int kv_head) {
  const execution::KvLayout& layout = cache.layout;
  const Bytes offset = (Bytes(cache.layer) * layout.kv_heads + kv_head) * layout.head_bytes();
  return {layout.mode,   layout.head_size, layout.stored_head_size(),
          blocks.data(), offset,           offset + layout.head_key_bytes()};
}

std::optional<NormView> head_norm(const Norm* norm) {
  if (norm == nullptr) return std::nullopt;
  return NormView{norm->gain.data(), nullptr, norm->epsilon, false};
}

}  // namespace

// One call's arguments, and what a thread does with a task of it.
class PagedAttention::Pass {
 public:
  Pass(Workers& workers, const AttentionSpec& spec, HostRows input, HostRows output, std::optional<int> cross_keys)
      : workers_(workers),
        spec_(spec),
        input_(input),
        output_(output),
        cross_keys_(cross_keys),
        query_norm_(head_norm(spec.query_norm)),
        key_norm_(head_norm(spec.key_norm)),
        size_(spec.cache.layout.head_size),
        group_(spec.query_heads / spec.cache.layout.kv_heads) {}

  void store(const CacheRun& run, int kv_head) const {
    const HeadCache cache = head_cache(spec_.cache, run.blocks, kv_head);
    for (int token = 0; token < run.count; ++token) {
      const int row = run.row + token;
      const int key = spec_.query_heads + kv_head;
      workers_.kernels.store_token(cache, run.position + token, head(row, key, key_norm_),
                                   input_[row] + (key + spec_.cache.layout.kv_heads) * size_);
    }
  }

  void attend(const Task& task, int thread) const {
    const CacheRun& run = *task.run;
    // An odd number of cache lines, so that the rows fall in different sets.
    const int stride = round_up(cross_keys_.value_or(run.position + run.count), kBlockTokens) + 16;
    AttentionTile tile{.cache = head_cache(spec_.cache, run.blocks, task.kv_head), .scale = spec_.scale};
    tile.scores = {reinterpret_cast<float*>(workers_.own_scratch(thread, kAttentionRows * sizeof(float) * stride)),
                   stride};
    tile.keep_weights = run.watched;
    const auto row_of = [&](int query) { return run.row + query / group_; };
    const auto head_of = [&](int query) { return task.kv_head * group_ + query % group_; };
    for (int first = task.first; first < task.end; first += kAttentionRows) {
      tile.rows = std::min(kAttentionRows, task.end - first);
      for (int slot = 0; slot < tile.rows; ++slot) {
        const int query = first + slot;
        tile.queries[slot] = head(row_of(query), head_of(query), query_norm_);
        tile.keys[slot] = cross_keys_.value_or(run.position + query / group_ + 1);
        tile.outputs[slot] = output_[row_of(query)] + head_of(query) * size_;
      }
      workers_.kernels.attend(tile);
      for (int slot = 0; run.watched && slot < tile.rows; ++slot) {
        spec_.watcher(row_of(first + slot), head_of(first + slot),
                      std::span<const float>(tile.scores[slot], tile.keys[slot]));
      }
    }
  }

 private:
  HeadVector head(int row, int index, const std::optional<NormView>& norm) const {
    return {input_[row] + index * size_, norm ? &*norm : nullptr,
            spec_.rotations != nullptr ? spec_.rotations + row * size_ : nullptr};
  }

  Workers& workers_;
  const AttentionSpec& spec_;
  HostRows input_;
  HostRows output_;
  std::optional<int> cross_keys_;
  std::optional<NormView> query_norm_;
  std::optional<NormView> key_norm_;
  int size_;
  int group_;
};

void PagedAttention::plan(const AttentionSpec& spec, std::span<const CacheRun> runs) {
  const int kv_heads = spec.cache.layout.kv_heads;
  const int group = spec.query_heads / kv_heads;
  const bool few_heads = std::ssize(runs) * kv_heads < 2 * workers_.pool.size();
  tasks_.clear();
  for (const CacheRun& run : runs) {
    const int first = (run.count - run.attended) * group;
    const int per_task = few_heads && run.attended == 1 ? kAttentionRows : kQueriesPerTask;
    for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
      // Late queries see the most keys, so they start first.
      for (int end = run.count * group; end > first; end -= per_task) {
        tasks_.push_back({&run, kv_head, std::max(first, end - per_task), end});
      }
    }
  }
}

void PagedAttention::self_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, HostRows qkv,
                                    HostRows output) {
  const Pass pass(workers_, spec, qkv, output, std::nullopt);
  plan(spec, runs);
  // A task that is alone with its run and head stores them itself, which spares decoding a meeting of the threads.
  const int group = spec.query_heads / spec.cache.layout.kv_heads;
  const auto alone = [&](const Task& task) { return task.end - task.first == task.run->attended * group; };
  stores_.clear();
  for (const CacheRun& run : runs) {
    for (int kv_head = 0; run.attended == 0 && kv_head < spec.cache.layout.kv_heads; ++kv_head) {
      stores_.push_back({&run, kv_head, 0, 0});
    }
  }
  for (const Task& task : tasks_) {
    if (!alone(task) && task.end == task.run->count * group) stores_.push_back(task);
  }
  workers_.pool.run(std::ssize(stores_),
                    [&](int index, int) { pass.store(*stores_[index].run, stores_[index].kv_head); });
  // Decoding's tasks take microseconds. Neighbours share rows and pages, so a thread takes several at once.
  const bool decoding = std::ranges::all_of(runs, [](const CacheRun& run) { return run.count == 1; });
  const int tasks = static_cast<int>(tasks_.size());
  const int bundles = decoding ? std::min(tasks, kBundlesPerThread * workers_.pool.size()) : tasks;
  workers_.pool.run(bundles, [&](int bundle, int thread) {
    for (std::int64_t index = std::int64_t{bundle} * tasks / bundles; index < (bundle + 1L) * tasks / bundles;
         ++index) {
      const Task& task = tasks_[index];
      if (alone(task)) pass.store(*task.run, task.kv_head);
      pass.attend(task, thread);
    }
  });
}

void PagedAttention::store(const CacheLayer& cache, std::span<std::byte* const> blocks, int position, HostRows kv,
                           int rows) {
  const int size = cache.layout.head_size;
  const int heads = cache.layout.kv_heads;
  workers_.pool.run(divide_up(rows, kBlockTokens), [&](int task, int) {
    for (int head = 0; head < heads; ++head) {
      const HeadCache target = head_cache(cache, blocks, head);
      for (int row = task * kBlockTokens; row < std::min(rows, (task + 1) * kBlockTokens); ++row) {
        workers_.kernels.store_token(target, position + row, {kv[row] + head * size, nullptr, nullptr},
                                     kv[row] + (heads + head) * size);
      }
    }
  });
}

void PagedAttention::cross_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, int keys,
                                     HostRows queries, HostRows output) {
  const Pass pass(workers_, spec, queries, output, keys);
  plan(spec, runs);
  workers_.pool.run(std::ssize(tasks_), [&](int index, int thread) { pass.attend(tasks_[index], thread); });
}

}  // namespace quire::accel::cpu
