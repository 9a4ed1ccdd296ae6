#pragma once

// Attention of a few rows over one KV head, read in place from its blocks. All scores come first, then one softmax,
// then the values in order of position: no running maximum, so no dependence on the rows beside.

#include "accel/cpu/kernels/kv_codecs.h"
#include "accel/cpu/kernels/tile.h"

using HeadRow = float[kMaxHeadSize];

// One row waits for memory, which is much quicker when several blocks are read side by side.
constexpr int kBlocksAbreast = 4;
constexpr int kBlockVectors = kBlockTokens / kLanes;

// A head's part of a block is too short for the processor to find the stream, so each line that is read asks for the
// line kBlocksAbreast parts later. The parts are in order of use: the blocks' keys, their values, the next tile's keys.
const std::byte* part_after(const AttentionTile& task, int blocks, int part) {
  const HeadCache& cache = task.cache;
  part += kBlocksAbreast;
  if (part < blocks) return cache.blocks[part] + cache.key_offset;
  part -= blocks;
  if (part >= blocks && part - blocks < task.next.count) return task.next.blocks[part - blocks] + task.next.offset;
  return cache.blocks[least(part, blocks - 1)] + cache.value_offset;
}

// Slots past the last key get scores too, from whatever the block holds. The softmax never reads them.
template <typename Codec, int kRows>
[[gnu::flatten, gnu::noinline]] void score_keys(const AttentionTile& task, const HeadRow* queries, int first_block,
                                                int keys, float scale) {
  constexpr int kSums = kAttentionRows * kTileVectors;
  constexpr int kVectors = least(kBlockVectors, 2 * kRows * kTileVectors <= kSums ? 2 * kTileVectors : kTileVectors);
  constexpr int kBlocks = least(kBlocksAbreast, kSums / (kRows * kVectors));
  constexpr int kStepBytes = kBlockTokens * Codec::kBits / 8;
  const HeadCache cache = task.cache;
  const HostRows scores = task.scores;
  const int last = (keys - 1) / kBlockTokens;
  for (int first = first_block; first <= last; first += kBlocks) {
    const std::byte* stored[kBlocks];
    const std::byte* ahead[kBlocks];
    for (int block = 0; block < kBlocks; ++block) {
      stored[block] = cache.blocks[least(first + block, last)] + cache.key_offset;
      ahead[block] = part_after(task, last + 1, least(first + block, last));
      if constexpr (Codec::kScaled) prefetch(ahead[block] + element_bytes<Codec>(cache));
    }
    for (int slot = 0; slot < kBlockTokens; slot += kVectors * kLanes) {
      const auto slot_of = [&](int vector) { return slot + vector % kVectors * kLanes; };
      Tile<Floats, kRows, kBlocks * kVectors> tile{};
#pragma GCC unroll 2
      for (std::ptrdiff_t at = 0; at < cache.stored_size * kStepBytes; at += kStepBytes) {
#pragma GCC unroll 4
        for (const std::byte* part : ahead) {
          for (int line = 0; line < kStepBytes; line += 64) prefetch(part + at + line);
        }
        tile.step([&](int vector) { return Codec::read(stored[vector / kVectors] + at, slot_of(vector)); },
                  [&](int row) { return splat(queries[row][at / kStepBytes]); }, kAddProduct);
      }
      tile.for_each([&](int row, int vector, Floats sum) {
        const int block = vector / kVectors;
        if constexpr (Codec::kScaled)
          sum *= load_halves(stored[block] + element_bytes<Codec>(cache) + 2 * slot_of(vector));
        store(row_of(scores, row) + least(first + block, last) * kBlockTokens + slot_of(vector), sum * scale);
      });
    }
  }
}

// Adds up elements [first, first + kVectors x kLanes) of the values. A row's weights are zero outside its own keys,
// and the order of the terms depends on nothing but their positions.
template <typename Codec, int kRows, int kVectors>
[[gnu::flatten, gnu::noinline]] void weigh_values(const AttentionTile& task, int first_block, int keys, int first,
                                                  HeadRow* sums) {
  constexpr int kStretch = kBlocksAbreast * kBlockTokens;
  const HeadCache cache = task.cache;
  const HostRows scores = task.scores;
  const std::ptrdiff_t token_bytes = cache.stored_size * Codec::kBits / 8;
  const int skipped = first / Codec::kRun * Codec::kRun * Codec::kBits / 8;
  const int blocks = (keys + kBlockTokens - 1) / kBlockTokens;
  Tile<Floats, kRows, kVectors> tile{};
  for (int start = first_block * kBlockTokens / kStretch * kStretch; start < keys; start += kStretch) {
    const int left = keys - start;
    const int blocks_behind = first_block - least(first_block, start / kBlockTokens);
    const std::byte* stored[kBlocksAbreast] = {};
    const std::byte* ahead[kBlocksAbreast] = {};
    int slots[kBlocksAbreast] = {};  // that are read of each block
    for (int block = blocks_behind; block < kBlocksAbreast && block * kBlockTokens < left; ++block) {
      slots[block] = left - block * kBlockTokens;
      stored[block] = cache.blocks[start / kBlockTokens + block] + cache.value_offset;
      ahead[block] = part_after(task, blocks, blocks + start / kBlockTokens + block);
      if constexpr (Codec::kScaled) prefetch(ahead[block] + element_bytes<Codec>(cache));
    }
    alignas(64) float scaled[kRows][kStretch];
    for (int at = blocks_behind * kBlockTokens; Codec::kScaled && at < least(left, kStretch); at += kLanes) {
      const Floats scales =
          load_halves(stored[at / kBlockTokens] + element_bytes<Codec>(cache) + 2 * (at % kBlockTokens));
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row)
        store(scaled[row] + at, load<Floats>(row_of(scores, row) + start + at) * scales);
    }
    const HostRows weights =
        Codec::kScaled ? HostRows{scaled[0], kStretch} : HostRows{scores.data + start, scores.stride};
    for (std::ptrdiff_t slot = 0; slot < kBlockTokens; ++slot) {
#pragma GCC unroll 4
      for (int block = 0; block < kBlocksAbreast; ++block) {
        if (slot >= slots[block]) continue;
        for (int line = 0; first == 0 && line < token_bytes; line += 64) {
          prefetch(ahead[block] + slot * token_bytes + line);
        }
        const std::byte* token = stored[block] + slot * token_bytes + skipped;
        // Or g++ keeps a pointer for each vector of each block.
        asm("" : "+r"(token));
        tile.step([&](int vector) { return Codec::read(token, first % Codec::kRun + vector * kLanes); },
                  [&](int row) { return splat(row_of(weights, row)[block * kBlockTokens + slot]); }, kAddProduct);
      }
    }
  }
  tile.for_each([&](int row, int vector, Floats sum) { store(sums[row] + first + vector * kLanes, sum); });
}

// Turns a row's scores into exponentials, zero outside its keys from `start` to `end`, and returns their sum.
float exponentiate_scores(const AttentionTile& task, int row, int start, int end) {
  float* const scores = row_of(task.scores, row);
  const int first_key = task.first_keys[row];
  const int keys = task.keys[row];
  const int first = first_key / kLanes * kLanes;
  const int whole = (keys + kLanes - 1) / kLanes * kLanes;
  const auto hide_unless = [&](int at, Ints seen) {
    store(scores + at, seen ? load<Floats>(scores + at) : splat(-kInfinity));
  };
  if (first < first_key) hide_unless(first, kLaneNumbers >= first_key - first);
  hide_unless(whole - kLanes, kLaneNumbers < keys - (whole - kLanes));
  for (int at = start; at < first; at += kLanes) store(scores + at, Floats{});
  for (int at = whole; at < end; at += kLanes) store(scores + at, Floats{});

  const float* const sink = task.sinks[row];
  float highest = maximum(scores + first, whole - first);
  if (sink != nullptr && *sink > highest) highest = *sink;
  float total = exp_sum(scores + first, highest, 1, scores + first, whole - first);
  if (sink != nullptr) total += exponential(splat(*sink - highest))[0];
  task.statistics[row][0] = highest;
  task.statistics[row][1] = total;
  return total;
}

template <typename KeyCodec, typename ValueCodec, int kRows>
void attend_rows(const AttentionTile& task) {
  const HeadCache& cache = task.cache;
  alignas(64) HeadRow heads[kRows];
  int first_block = task.first_keys[0] / kBlockTokens;
  int keys = 0;
  for (int row = 0; row < kRows; ++row) {
    prepare_head<KeyCodec>(cache, task.queries[row], heads[row]);
    first_block = least(first_block, task.first_keys[row] / kBlockTokens);
    if (task.keys[row] > keys) keys = task.keys[row];
  }
  float scale = task.scale;
  if constexpr (KeyCodec::kScaled) with_head_run(cache, [&]<int kRun>() { scale /= kRun; });
  score_keys<KeyCodec, kRows>(task, heads, first_block, keys, scale);

  float totals[kRows];
  for (int row = 0; row < kRows; ++row) totals[row] = exponentiate_scores(task, row, first_block * kBlockTokens, keys);

  // Few rows leave registers for more of each value, which saves passes over the blocks.
  constexpr int kWide = kTileVectors > 2 ? kTileVectors : kRows == 1 ? 8 : kRows <= 3 ? 4 : 2;
  int at = 0;
  for (; at + kWide * kLanes <= cache.stored_size; at += kWide * kLanes) {
    weigh_values<ValueCodec, kRows, kWide>(task, first_block, keys, at, heads);
  }
  for (; at < cache.stored_size; at += 16)
    weigh_values<ValueCodec, kRows, 16 / kLanes>(task, first_block, keys, at, heads);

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

[[gnu::flatten]] void merge_partials(const float* partials, std::size_t stride, int count, int head_size,
                                     float* output) {
  const float* const end = partials + count * stride;
  float highest = -kInfinity;
  for (const float* partial = partials; partial != end; partial += stride) {
    if (partial[head_size] > highest) highest = partial[head_size];
  }
  alignas(64) HeadRow sum;
  for_each_piece(head_size, [&](Piece piece) { store(sum + piece.start, Floats{}); });
  Floats total{};
  for (const float* partial = partials; partial != end; partial += stride) {
    const Floats weight = exponential(splat(partial[head_size] - highest)) * partial[head_size + 1];
    total += weight;
    for_each_piece(head_size, [&](Piece piece) {
      store(sum + piece.start, fused(piece.read(partial), weight, load<Floats>(sum + piece.start)));
    });
  }
  for_each_piece(head_size, [&](Piece piece) { piece.write(output, load<Floats>(sum + piece.start) / total); });
}
