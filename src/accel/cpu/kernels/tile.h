#pragma once

// The one inner loop of every matrix product: a tile of sums held in registers, each of which adds its terms in order.

#include "accel/cpu/kernels/lanes.h"

template <typename Sum, int kRows, int kVectors>
struct Tile {
  Sum sums[kRows][kVectors];

  // body(row, vector, sum)
  template <typename Body>
  [[gnu::always_inline]] void for_each(const Body& body) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 16
      for (int vector = 0; vector < kVectors; ++vector) body(row, vector, sums[row][vector]);
    }
  }

  // An initialiser becomes a string instruction, which takes longer to start than this takes to finish.
  [[gnu::always_inline]] void clear() {
    for_each([](int, int, Sum& sum) { sum = Sum{}; });
  }

  // One step of depth: each sum becomes multiply_add(sum, column(vector), broadcast(row)).
  template <typename Column, typename Broadcast, typename MultiplyAdd>
  [[gnu::always_inline]] void step(const Column& column, const Broadcast& broadcast, const MultiplyAdd& multiply_add) {
    // Whichever side is shorter stays in registers.
    if constexpr (kRows < kVectors) {
      decltype(broadcast(0)) values[kRows];
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) values[row] = broadcast(row);
#pragma GCC unroll 16
      for (int vector = 0; vector < kVectors; ++vector) {
        const auto loaded = column(vector);
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row) sums[row][vector] = multiply_add(sums[row][vector], loaded, values[row]);
      }
    } else {
      decltype(column(0)) columns[kVectors];
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) columns[vector] = column(vector);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const auto value = broadcast(row);
#pragma GCC unroll 8
        for (int vector = 0; vector < kVectors; ++vector)
          sums[row][vector] = multiply_add(sums[row][vector], columns[vector], value);
      }
    }
  }
};

constexpr auto kAddProduct = [](Floats sum, Floats column, Floats value) { return fused(column, value, sum); };
constexpr auto kAddCodes = [](Ints sum, Ints weights, Ints inputs) { return dot_codes(sum, weights, inputs); };

// Lets add_words(sums) add one span of coded rows to the tile, through narrow sums where those are used.
template <int kRows, int kVectors, typename AddWords>
[[gnu::always_inline]] inline void with_span_sums(Tile<Ints, kRows, kVectors>& tile, const std::byte* starts,
                                                  std::ptrdiff_t row_bytes, const AddWords& add_words) {
  if constexpr (kNarrowSums) {
    Tile<Ints, kRows, kVectors> narrow;
    narrow.for_each([&](int row, int, Ints& sum) { sum = splat_word(starts + row * row_bytes); });
    add_words(narrow);
    tile.for_each([&](int row, int vector, auto& sum) { add_narrow(sum, narrow.sums[row][vector]); });
  } else {
    add_words(tile);
  }
}

// Adds one span of coded rows to the tile. column(word, vector) gives the weights that meet a word of the span.
template <int kRows, int kVectors, typename Column>
[[gnu::always_inline]] inline void add_span(Tile<Ints, kRows, kVectors>& tile, const Column& column,
                                            const std::byte* codes, const std::byte* starts, std::ptrdiff_t row_bytes) {
  with_span_sums(tile, starts, row_bytes, [&](Tile<Ints, kRows, kVectors>& sums) {
#pragma GCC unroll 8
    for (int word = 0; word < kSpan / 4; ++word) {
      sums.step([&](int vector) { return column(word, vector); },
                [&](int row) { return splat_word(codes + row * row_bytes + 4 * word); }, kAddCodes);
    }
  });
}

// Calls body.operator()<count>(), for a count from 1 to kMost.
template <int kMost, typename Body>
void with_count(int count, const Body& body) {
  if (count == kMost) {
    body.template operator()<kMost>();
  } else if constexpr (kMost > 1) {
    with_count<kMost - 1>(count, body);
  }
}

// Into the second-level cache, where the lines wait without pushing out the tile's inputs.
void prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }
