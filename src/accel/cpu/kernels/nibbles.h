#pragma once

// Four-bit codes. A byte holds the codes of two words of inputs, so they are multiplied a pair of words at a time.

#include "accel/cpu/kernels/tile.h"

struct WordPair {
  Ints first;
  Ints second;
};

constexpr int kSpanPairs = kSpan / 8;

constexpr std::int32_t in_each_byte(unsigned byte) { return static_cast<std::int32_t>(byte * 0x01010101U); }

[[gnu::always_inline]] inline WordPair load_nibbles(const std::byte* bytes) {
  const auto both = load<Ints>(bytes);
  return {both & in_each_byte(15), (both >> 4) & in_each_byte(15)};
}

[[gnu::always_inline]] inline WordPair look_up_pair(Ints tables, WordPair indices) {
  return {look_up_bytes(tables, indices.first), look_up_bytes(tables, indices.second)};
}

[[gnu::always_inline]] inline WordPair splat_pair(const void* eight_bytes) {
  return {splat_word(eight_bytes), splat_word(static_cast<const std::byte*>(eight_bytes) + 4)};
}

// The int8 weights of one vector of a panel's span, whose first output is `lane`.
[[gnu::always_inline]] inline WordPair load_int4(const std::byte* tables, const std::byte* span, int pair, int lane) {
  const std::byte* choices = span + (pair * kPanelColumns + lane) / kPatchOutputs;
  const Ints chosen =
      load_tables([&](int patch) { return tables + kInt4Levels * static_cast<std::size_t>(choices[patch]); });
  return look_up_pair(chosen, load_nibbles(span + kInt4ChoiceBytes + pair * kPanelWordBytes + 4 * lane));
}

// As add_span(), but column(pair, vector) gives the weights that meet two words.
template <int kRows, int kVectors, typename Column>
[[gnu::always_inline]] inline void add_span_in_pairs(Tile<Ints, kRows, kVectors>& tile, const Column& column,
                                                     const std::byte* codes, const std::byte* starts,
                                                     std::ptrdiff_t row_bytes) {
  const auto add_pair = [](Ints sum, const WordPair& weights, const WordPair& inputs) {
    return dot_codes(dot_codes(sum, weights.first, inputs.first), weights.second, inputs.second);
  };
  with_span_sums(tile, starts, row_bytes, [&](Tile<Ints, kRows, kVectors>& sums) {
#pragma GCC unroll 4
    for (int pair = 0; pair < kSpanPairs; ++pair) {
      sums.step([&](int vector) { return column(pair, vector); },
                [&](int row) { return splat_pair(codes + row * row_bytes + 8 * pair); }, add_pair);
    }
  });
}

// Writes an int4 panel out as the int8 panel that it stands for.
[[gnu::flatten]] void expand_int4_panel(const std::byte* tables, const std::byte* span, int depth, std::byte* words) {
  for (int at = 0; at < depth; at += kSpan, span += kInt4SpanBytes) {
#pragma GCC unroll 4
    for (int pair = 0; pair < kSpanPairs; ++pair, words += 2 * kPanelWordBytes) {
#pragma GCC unroll 4
      for (int lane = 0; lane < kPanelColumns; lane += kLanes) {
        const WordPair weights = load_int4(tables, span, pair, lane);
        store(words + 4 * lane, weights.first);
        store(words + kPanelWordBytes + 4 * lane, weights.second);
      }
    }
  }
}
