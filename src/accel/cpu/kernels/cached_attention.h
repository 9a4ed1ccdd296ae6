#pragma once

// Attention of a few rows over one KV head, read in place from its blocks. All scores come first, then one softmax,
// then the values in order of position: no running maximum, so no dependence on how the keys were cut.

#include "accel/cpu/kernels/kv_codecs.h"
#include "accel/cpu/kernels/tile.h"

using HeadRow = float[kMaxHeadSize];

// Blocks lie far apart, so the processor cannot guess the next. This walks K's blocks and then V's, ahead of use.
const std::byte* upcoming(const HeadCache& cache, int blocks, int visit) {
  const int ahead = least(visit + 1, 2 * blocks - 1);
  return ahead < blocks ? cache.blocks[ahead] + cache.key_offset : cache.blocks[ahead - blocks] + cache.value_offset;
}

template <int kBytes>
[[gnu::always_inline]] inline void prefetch_bytes(const std::byte* first) {
#pragma GCC unroll 4
  for (int at = 0; at < kBytes; at += 64) prefetch(first + at);
}

// Slots past the last key get scores too, from whatever the block holds. The softmax never reads them.
template <typename Codec, int kRows>
[[gnu::flatten, gnu::noinline]] void score_keys(const AttentionTile& task, const HeadRow* queries, int keys,
                                                float scale) {
  constexpr int kVectors = least(kTileVectors, kBlockTokens / kLanes);
  constexpr int kStepBytes = kBlockTokens * Codec::kBits / 8;
  const HeadCache cache = task.cache;
  const HostRows scores = task.scores;
  const int blocks = (keys + kBlockTokens - 1) / kBlockTokens;
  for (int block = 0; block < blocks; ++block) {
    const std::byte* stored = cache.blocks[block] + cache.key_offset;
    const std::byte* next = upcoming(cache, blocks, block);
    for (int slot = 0; slot < kBlockTokens; slot += kVectors * kLanes) {
      Tile<Floats, kRows, kVectors> tile{};
      for (std::ptrdiff_t at = 0; at < cache.stored_size; ++at) {
        prefetch_bytes<kStepBytes>(next + at * kStepBytes);
        tile.step([&](int vector) { return Codec::read(stored + at * kStepBytes, slot + vector * kLanes); },
                  [&](int row) { return splat(queries[row][at]); }, kAddProduct);
      }
      tile.for_each([&](int row, int vector, Floats sum) {
        const int at = slot + vector * kLanes;
        if constexpr (Codec::kScaled) sum *= load_halves(stored + element_bytes<Codec>(cache) + 2 * at);
        store(row_of(scores, row) + block * kBlockTokens + at, sum * scale);
      });
    }
  }
}

// Adds up elements [first, first + kVectors x kLanes) of the values. A row's weights are zero past its own last key.
template <typename Codec, int kRows, int kVectors>
[[gnu::flatten, gnu::noinline]] void weigh_values(const AttentionTile& task, int keys, int first, HeadRow* sums) {
  const HeadCache cache = task.cache;
  const HostRows scores = task.scores;
  const int blocks = (keys + kBlockTokens - 1) / kBlockTokens;
  const std::ptrdiff_t token_bytes = cache.stored_size * Codec::kBits / 8;
  Tile<Floats, kRows, kVectors> tile{};
  for (int block = 0; block < blocks; ++block) {
    const std::byte* stored = cache.blocks[block] + cache.value_offset;
    const std::byte* next = upcoming(cache, blocks, blocks + block) + first * Codec::kBits / 8;
    alignas(64) float weights[kRows][kBlockTokens];
    for (int slot = 0; slot < kBlockTokens; slot += kLanes) {
      const Floats scales = Codec::kScaled ? load_halves(stored + element_bytes<Codec>(cache) + 2 * slot) : splat(1);
      for (int row = 0; row < kRows; ++row) {
        store(weights[row] + slot, load<Floats>(row_of(scores, row) + block * kBlockTokens + slot) * scales);
      }
    }
    const int slots = least(kBlockTokens, keys - block * kBlockTokens);
    for (std::ptrdiff_t slot = 0; slot < slots; ++slot) {
      prefetch_bytes<kVectors * kLanes * Codec::kBits / 8>(next + slot * token_bytes);
      tile.step([&](int vector) { return Codec::read(stored + slot * token_bytes, first + vector * kLanes); },
                [&](int row) { return splat(weights[row][slot]); }, kAddProduct);
    }
  }
  tile.for_each([&](int row, int vector, Floats sum) { store(sums[row] + first + vector * kLanes, sum); });
}

// Turns a row's scores into exponentials, zero from `keys` to `end`, and returns their sum.
float exponentiate_scores(float* scores, int keys, int end) {
  const int whole = (keys + kLanes - 1) / kLanes * kLanes;
  float* last = scores + whole - kLanes;
  store(last, kLaneNumbers < keys - (whole - kLanes) ? load<Floats>(last) : splat(-kInfinity));
  for (int at = whole; at < end; at += kLanes) store(scores + at, Floats{});
  return exp_sum(scores, maximum(scores, whole), 1, scores, whole);
}

template <typename KeyCodec, typename ValueCodec, int kRows>
void attend_rows(const AttentionTile& task) {
  const HeadCache& cache = task.cache;
  alignas(64) HeadRow heads[kRows];
  int keys = 0;
  for (int row = 0; row < kRows; ++row) {
    prepare_head<KeyCodec>(cache, task.queries[row], heads[row]);
    if (task.keys[row] > keys) keys = task.keys[row];
  }
  float scale = task.scale;
  if constexpr (KeyCodec::kScaled) with_head_run(cache, [&]<int kRun>() { scale /= kRun; });
  score_keys<KeyCodec, kRows>(task, heads, keys, scale);

  float totals[kRows];
  for (int row = 0; row < kRows; ++row)
    totals[row] = exponentiate_scores(row_of(task.scores, row), task.keys[row], keys);

  // Few rows leave registers for more of each value, which saves passes over the blocks.
  constexpr int kWide = kRows <= 2 && kTileVectors == 2 ? 4 : kTileVectors;
  int at = 0;
  for (; at + kWide * kLanes <= cache.stored_size; at += kWide * kLanes) {
    weigh_values<ValueCodec, kRows, kWide>(task, keys, at, heads);
  }
  for (; at < cache.stored_size; at += kLanes) weigh_values<ValueCodec, kRows, 1>(task, keys, at, heads);

  for (int row = 0; row < kRows; ++row) {
    if constexpr (ValueCodec::kScaled) {
      with_head_run(cache, [&]<int kRun>() { rotate_back<kRun>(heads[row], cache.stored_size); });
    }
    const auto divide = [&](const float* from, float* to, int count) {
      for_each_piece(count, [&](Piece piece) { piece.write(to, piece.read(from) / totals[row]); });
    };
    divide(heads[row], task.outputs[row], cache.head_size);
    if (task.keep_weights) divide(row_of(task.scores, row), row_of(task.scores, row), task.keys[row]);
  }
}

void attend(const AttentionTile& task) {
  with_codecs(task.cache.mode, [&]<typename KeyCodec, typename ValueCodec>() {
    with_count<kAttentionRows>(task.rows, [&]<int kRows>() { attend_rows<KeyCodec, ValueCodec, kRows>(task); });
  });
}
