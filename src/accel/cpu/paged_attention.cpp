#include "accel/cpu/paged_attention.h"
#include "accel/cpu/host_kv_store.h"

#include <algorithm>

namespace quire::accel::cpu {
namespace {

using execution::kBlockTokens;

constexpr int kQueriesPerTask = 4 * kAttentionRows;
constexpr int kBundlesPerThread = 8;
// Tasks that need more than this for their partial results are enough to keep the threads busy whole.
constexpr Bytes kSharedPartialsPerThread = 4 * kMiB;

}  // namespace

Bytes PagedAttention::scratch_bytes_for(int keys, int head_size) {
  const Bytes task = sizeof(float) * AttentionPass::most_partial_floats(kQueriesPerTask, keys, head_size);
  return task + std::min(kBundlesPerThread * task, kSharedPartialsPerThread);
}

void PagedAttention::look_up_blocks(const CacheLayer& cache, std::span<const SequenceRows> runs) {
  const HostKvStore& store = HostKvStore::of(*cache.store);
  addresses_.clear();
  for (const SequenceRows& run : runs) {
    // A block behind the window is never read, but it may be prefetched, so another stands in for it.
    for (const BlockId block : run.block_table)
      addresses_.push_back(store.address(block == execution::kNoBlock ? run.block_table.back() : block));
  }
  runs_.clear();
  std::span<std::byte* const> rest = addresses_;
  for (const SequenceRows& run : runs) {
    runs_.push_back({run, rest.first(run.block_table.size())});
    rest = rest.subspan(run.block_table.size());
  }
}

void PagedAttention::plan(const AttentionSpec& spec) {
  const int kv_heads = spec.cache.layout().kv_heads;
  const int group = spec.query_heads / kv_heads;
  const bool few_heads = std::ssize(runs_) * kv_heads < 2 * workers_.pool.size();
  tasks_.clear();
  for (const HostRun& run : runs_) {
    const int first = (run.count - run.num_outputs) * group;
    const int per_task = few_heads && run.num_outputs == 1 ? kAttentionRows : kQueriesPerTask;
    for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
      // Late queries see the most keys, so they start first.
      for (int end = run.count * group; end > first; end -= per_task) {
        tasks_.push_back({.run = &run, .kv_head = kv_head, .first = std::max(first, end - per_task), .end = end});
      }
    }
  }
}

template <typename Predicate>
void PagedAttention::store_first(const AttentionPass& pass, const AttentionSpec& spec, const Predicate& left_to_task) {
  const int group = spec.query_heads / spec.cache.layout().kv_heads;
  stores_.clear();
  for (const HostRun& run : runs_) {
    for (int kv_head = 0; run.num_outputs == 0 && kv_head < spec.cache.layout().kv_heads; ++kv_head) {
      stores_.push_back({.run = &run, .kv_head = kv_head});
    }
  }
  for (const Task& task : tasks_) {
    if (!left_to_task(task) && task.end == task.run->count * group) stores_.push_back(task);
  }
  workers_.pool.run(std::ssize(stores_),
                    [&](int index, int) { pass.store(*stores_[index].run, stores_[index].kv_head); });
}

bool PagedAttention::worth_segments(const AttentionPass& pass) const {
  const int threads = workers_.pool.size();
  const auto is_long = [&](const Task& task) { return pass.segments(task) > 1; };
  const auto fits = [&](const Task& task) {
    return tasks_.size() * pass.partial_floats(task) * sizeof(float) <= threads * kSharedPartialsPerThread;
  };
  return std::ssize(tasks_) < std::ptrdiff_t{kBundlesPerThread} * threads && std::ranges::any_of(tasks_, is_long) &&
         std::ranges::all_of(tasks_, fits);
}

void PagedAttention::attend_by_segments(const AttentionPass& pass) {
  int segments = 0;
  std::size_t floats = 0;
  for (const Task& task : tasks_) {
    segments = std::max(segments, pass.segments(task));
    floats = std::max(floats, pass.partial_floats(task));
  }
  auto* partials = reinterpret_cast<float*>(workers_.shared_scratch(tasks_.size() * floats * sizeof(float)));
  const int tasks = static_cast<int>(tasks_.size());
  workers_.pool.run(tasks * segments, [&](int index, int thread) {
    const int task = index % tasks;
    const int segment = index / tasks;
    if (segment < pass.segments(tasks_[task]))
      pass.attend_segment(tasks_[task], segment, partials + task * floats, thread);
  });
  workers_.pool.run(tasks, [&](int task, int) { pass.merge(tasks_[task], partials + task * floats); });
}

void PagedAttention::self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, HostRows qkv,
                                    HostRows output) {
  const AttentionPass pass(workers_, spec, qkv, output, std::nullopt);
  look_up_blocks(spec.cache, runs);
  plan(spec);
  const int tasks = static_cast<int>(tasks_.size());
  if (worth_segments(pass)) {
    store_first(pass, spec, [](const Task&) { return false; });
    return attend_by_segments(pass);
  }

  // A task that is alone with its run and head stores them itself, which saves a barrier in a decode step.
  const int group = spec.query_heads / spec.cache.layout().kv_heads;
  const auto alone = [&](const Task& task) { return task.end - task.first == task.run->num_outputs * group; };
  store_first(pass, spec, alone);
  // Decoding's tasks take microseconds. Neighbours share rows and pages, so a thread takes several at once.
  const bool decoding = std::ranges::all_of(runs, [](const SequenceRows& run) { return run.count == 1; });
  const int bundles = decoding ? std::min(tasks, kBundlesPerThread * workers_.pool.size()) : tasks;
  workers_.pool.run(bundles, [&](int bundle, int thread) {
    const std::int64_t end = (bundle + 1L) * tasks / bundles;
    for (std::int64_t index = std::int64_t{bundle} * tasks / bundles; index < end; ++index) {
      const Task& task = tasks_[index];
      if (alone(task)) pass.store(*task.run, task.kv_head);
      pass.attend(task, thread, index + 1 < end ? &task + 1 : nullptr);
    }
  });
}

void PagedAttention::store(const CacheLayer& cache, BlockTable blocks, int position, HostRows kv, int rows) {
  const int size = cache.layout().head_size;
  const int heads = cache.layout().kv_heads;
  const SequenceRows run{.block_table = blocks};
  look_up_blocks(cache, {&run, 1});
  workers_.pool.run(divide_up(rows, kBlockTokens), [&](int task, int) {
    for (int head = 0; head < heads; ++head) {
      const HeadCache target = head_cache(cache, addresses_, head);
      for (int row = task * kBlockTokens; row < std::min(rows, (task + 1) * kBlockTokens); ++row) {
        for (const int part : {head + 1, heads + head + 1}) prefetch_floats(kv[row] + part * size, size);
        workers_.kernels.store_token(target, position + row, {.values = kv[row] + head * size},
                                     {.values = kv[row] + (heads + head) * size});
      }
    }
  });
}

void PagedAttention::cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys,
                                     HostRows queries, HostRows output) {
  const AttentionPass pass(workers_, spec, queries, output, keys);
  look_up_blocks(spec.cache, runs);
  plan(spec);
  workers_.pool.run(std::ssize(tasks_), [&](int index, int thread) { pass.attend(tasks_[index], thread); });
}

}  // namespace quire::accel::cpu
