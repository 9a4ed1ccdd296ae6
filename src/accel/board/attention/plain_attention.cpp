#include "accel/board/attention/plain_attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "accel/cpu/host_kv_store.h"
#include "accel/vector_math.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

using execution::kBlockTokens;
using execution::KvMode;

// Fills `output` with the elements `step` apart from number `first`.
void gather(KvMode mode, const std::byte* elements, int first, int step, const VectorMath& math,
            std::span<float> output) {
  std::array<std::uint16_t, kMaxHeadSize> halves{};
  for (std::size_t at = 0; at < output.size(); ++at) {
    if (mode == KvMode::fp32) {
      std::memcpy(&output[at], elements + (first + at * step) * sizeof(float), sizeof(float));
    } else {
      std::memcpy(&halves[at], elements + (first + at * step) * sizeof halves[at], sizeof halves[at]);
    }
  }
  if (mode != KvMode::fp32) math.widen_halves(halves.data(), output);
}

std::vector<float> prepared_query(const AttentionSpec& spec, const float* head, int row, const VectorMath& math) {
  const int size = spec.cache.layout().head_size;
  std::vector<float> query(head, head + size);
  if (spec.query_norm != nullptr) math.normalize(*spec.query_norm, head, query.data());
  const int turned = spec.turned_size();
  for (int low = 0, high = turned / 2; spec.rotations != nullptr && high < turned; ++low, ++high) {
    const float cosine = spec.rotations[row * turned + low];
    const float sine = spec.rotations[row * turned + high];
    const float first = query[low];
    query[low] = first * cosine - query[high] * sine;
    query[high] = query[high] * cosine + first * sine;
  }
  if (spec.query_factors != nullptr) math.scale(query, spec.query_factors[row]);
  return query;
}

// Returns the softmax.
std::vector<float> attend_once(std::span<const float> query, HostRows keys, HostRows values, int count, float scale,
                               float sink, float* output) {
  std::vector<float> weights(count);
  for (int key = 0; key < count; ++key) {
    weights[key] = scale * std::inner_product(query.begin(), query.end(), keys[key], 0.F);
  }
  const float most = std::max(std::ranges::max(weights), sink);
  for (float& weight : weights) weight = std::exp(weight - most);
  const auto total = static_cast<float>(std::accumulate(weights.begin(), weights.end(), double{std::exp(sink - most)}));
  std::fill_n(output, query.size(), 0.F);
  for (int key = 0; key < count; ++key) {
    weights[key] /= total;
    for (std::size_t at = 0; at < query.size(); ++at) output[at] += weights[key] * values[key][at];
  }
  return weights;
}

}  // namespace

void read_cached(const CacheLayer& cache, BlockTable blocks, int position, int kv_head, const VectorMath& math,
                 float* key, float* value) {
  const execution::KvLayout& layout = cache.layout();
  if (layout.mode != KvMode::fp32 && layout.mode != KvMode::fp16) {
    fail(Fault::usage, "the plain attention routine reads fp32 and fp16 K/V, not {}", name_of(layout.mode));
  }
  // The order within a block is cpu::HeadCache's.
  const std::byte* block = cpu::HostKvStore::of(*cache.store).address(blocks[position / kBlockTokens]);
  const std::byte* head = block + (Bytes(cache.layer) * layout.kv_heads + kv_head) * layout.head_bytes();
  const int slot = position % kBlockTokens;
  const auto size = static_cast<std::size_t>(layout.head_size);
  gather(layout.mode, head, slot, kBlockTokens, math, {key, size});
  gather(layout.mode, head + layout.head_key_bytes(), slot * layout.stored_head_size(), 1, math, {value, size});
}

void attend_plainly(const AttentionSpec& spec, std::span<const SequenceRows> runs, std::optional<int> cross_keys,
                    const VectorMath& math, HostRows queries, HostRows output) {
  const int size = spec.cache.layout().head_size;
  const int group = spec.query_heads / spec.cache.layout().kv_heads;
  for (const SequenceRows& run : runs) {
    const int stored = cross_keys.value_or(run.position + run.count);
    const auto first_key = [&](int count) { return spec.window > 0 ? std::max(0, count - spec.window) : 0; };
    std::vector<float> copied(static_cast<std::size_t>(stored) * 2 * size);
    const HostRows keys{copied.data(), 2 * size};
    const HostRows values{copied.data() + size, 2 * size};
    for (int head = 0; run.num_outputs > 0 && head < spec.query_heads; ++head) {
      for (int position = first_key(run.position + 1); head % group == 0 && position < stored; ++position) {
        read_cached(spec.cache, run.block_table, position, head / group, math, keys[position], values[position]);
      }
      for (int token = run.count - run.num_outputs; token < run.count; ++token) {
        const int row = run.row + token;
        const int count = cross_keys.value_or(run.position + token + 1);
        const int first = first_key(count);
        const float* query = queries[row] + spec.first_query_column() + head * size;
        const std::span<float> result(output[row] + head * size, size);
        const std::vector<float> weights = attend_once(
            prepared_query(spec, query, row, math), {keys[first], keys.stride}, {values[first], values.stride},
            count - first, spec.scale, spec.sinks != nullptr ? spec.sinks[head] : -INFINITY, result.data());
        if (spec.gated) math.gate_by_sigmoid(result, queries[row] + head * size);
        if (run.watched) spec.watcher(row, head, weights);
      }
    }
  }
}

}  // namespace quire::accel::board
