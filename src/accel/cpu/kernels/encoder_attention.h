#pragma once

// The encoder's attention with both products in int8. Queries lie across the lanes, so the softmax needs no
// horizontal step. Probabilities are scaled to the largest of their chunk of keys: a single scale for the row would
// round a diffuse head's weights to zero.

#include "accel/cpu/kernels/quantize.h"
#include "accel/cpu/kernels/tile.h"

constexpr int kQueryTile = kTileVectors * kLanes;
constexpr int kHeadVectors = kEncoderHeadSize / kLanes;
constexpr int kWordBytes = 4;
constexpr int kKeyBytes = coded_row_bytes(kEncoderHeadSize);
constexpr float kBelowAnyScore = -0x1p100F;
using QueryFloats = Floats[kTileVectors];
using QueryWords = Ints[kTileVectors];

using HeadFloats = Floats[kHeadVectors];

struct ColumnSpread {
  HeadFloats means;
  HeadFloats reaches;  // the furthest from the mean
};

// body(row, values)
template <typename Body>
[[gnu::always_inline]] inline void for_each_head_row(HostRows rows, int count, const Body& body) {
  for (int row = 0; row < count; ++row) {
    prefetch_floats(row_of(rows, least(row + 2 * kRowsAhead, count - 1)), kEncoderHeadSize);
    body(row, row_of(rows, row));
  }
}

[[gnu::flatten]] ColumnSpread spread_of(HostRows rows, int count) {
  ColumnSpread spread{};
  HeadFloats lowest;
  HeadFloats highest;
  __builtin_memcpy(lowest, rows.data, sizeof lowest);
  __builtin_memcpy(highest, rows.data, sizeof highest);
  for_each_head_row(rows, count, [&](int, const float* values) {
#pragma GCC unroll 16
    for (int at = 0; at < kHeadVectors; ++at) {
      const auto x = load<Floats>(values + at * kLanes);
      spread.means[at] += x;
      lowest[at] = smaller(x, lowest[at]);
      highest[at] = larger(x, highest[at]);
    }
  });
  for (int at = 0; at < kHeadVectors; ++at) {
    spread.means[at] /= static_cast<float>(count);
    spread.reaches[at] = larger(highest[at] - spread.means[at], spread.means[at] - lowest[at]);
  }
  return spread;
}

// The keys' mean shifts all of a query's scores alike, so it is dropped, and its outlier channels with it.
void pack_encoder_keys(const EncoderHead& head, HostRows keys) {
  const ColumnSpread spread = spread_of(keys, head.keys);
  for_each_head_row(keys, head.keys, [&](int key, const float* values) {
    alignas(64) float centred[kEncoderHeadSize];
    for (int at = 0; at < kHeadVectors; ++at)
      store(centred + at * kLanes, load<Floats>(values + at * kLanes) - spread.means[at]);
    head.key_scales[key] =
        quantize_input(centred, kSigns.at, centred, head.key_codes + key * kKeyBytes, kEncoderHeadSize);
  });
}

// Codes go in as [key / 4][element][4 keys], so that one word holds an element of four keys.
void pack_encoder_values(const EncoderHead& head, HostRows values) {
  const ColumnSpread spread = spread_of(values, head.keys);
  HeadFloats factors;
  for (int at = 0; at < kHeadVectors; ++at) {
    store(head.value_means + at * kLanes, spread.means[at]);
    store(head.value_scales + at * kLanes, spread.reaches[at] / 127);
    factors[at] = 127 / larger(spread.reaches[at], splat(1e-30F));
  }
  Unsigneds words[kHeadVectors] = {};
  for_each_head_row(values, head.keys, [&](int key, const float* row) {
#pragma GCC unroll 16
    for (int at = 0; at < kHeadVectors; ++at) {
      const Ints codes = nearest_ints((load<Floats>(row + at * kLanes) - spread.means[at]) * factors[at]);
      words[at] = words[at] >> 8 | Unsigneds(codes) << 24;
    }
    if (key % kWordBytes == kWordBytes - 1) {
      __builtin_memcpy(head.value_codes + (key + 1 - kWordBytes) * kEncoderHeadSize, words, sizeof words);
    }
  });
}

void pack_encoder_head(const EncoderHead& head, HostRows keys, HostRows values) {
  pack_encoder_keys(head, keys);
  pack_encoder_values(head, values);
}

// A tile of queries, each in its own lane, and their softmax so far.
struct QueryTile {
  QueryWords codes[kEncoderHeadSize / kWordBytes];
  QueryWords offsets;     // cancel the keys' kInputOffset
  QueryFloats scales;     // to base-2 logits
  QueryFloats reference;  // the logit whose weight is 1 in `totals` and `sums`
  QueryFloats totals;
  QueryFloats sums[kEncoderHeadSize];

  QueryFloats scores[kEncoderChunk];
  QueryFloats chunk_highest;
  QueryWords chunk_totals;
  QueryWords probabilities[kEncoderChunk / kWordBytes];
};

void start_queries(QueryTile& tile, HostRows queries, int rows) {
  for (int query = 0; query < kQueryTile; ++query) {
    alignas(64) float rotated[kEncoderHeadSize];
    alignas(64) std::int8_t codes[kEncoderHeadSize];
    std::int32_t sum = 0;
    prefetch_floats(row_of(queries, least(query + kRowsAhead, rows - 1)), kEncoderHeadSize);
    const float scale = quantize_weights(row_of(queries, least(query, rows - 1)), kSigns.at, rotated, codes,
                                         kEncoderHeadSize, /*headroom=*/1, &sum);
    const int vector = query / kLanes;
    const int lane = query % kLanes;
    for (int word = 0; word < kEncoderHeadSize / kWordBytes; ++word) {
      tile.codes[word][vector][lane] = load<std::int32_t>(codes + word * kWordBytes);
    }
    tile.offsets[vector][lane] = -kInputOffset * sum;
    tile.scales[vector][lane] = scale * kLog2OfE / __builtin_sqrtf(kEncoderHeadSize);
  }
  for (Floats& reference : tile.reference) reference = splat(-kInfinity);
  __builtin_memset(tile.totals, 0, sizeof tile.totals);
  __builtin_memset(tile.sums, 0, sizeof tile.sums);
}

[[gnu::flatten, gnu::noinline]] void score_chunk(QueryTile& queries, const std::int8_t* codes, const float* scales,
                                                 int keys) {
  for (Floats& highest : queries.chunk_highest) highest = splat(kBelowAnyScore);
  for (int key = 0; key < keys; key += 4, codes += 4 * kKeyBytes) {
    // Or g++ copies the queries' codes to the stack.
    asm("" ::: "memory");
    Tile<Ints, 4, kTileVectors> tile;
    tile.for_each([&](int, int vector, Ints& sum) { sum = queries.offsets[vector]; });
    const auto* row = reinterpret_cast<const std::byte*>(codes);
#pragma GCC unroll 1
    for (std::ptrdiff_t span = 0; span < kEncoderHeadSize / kSpan; ++span) {
      add_span(
          tile, [&](int word, int vector) { return queries.codes[span * (kSpan / kWordBytes) + word][vector]; },
          row + span * kSpan, row + kEncoderHeadSize + span * kWordBytes, kKeyBytes);
    }
    const float four_scales[] = {scales[key], scales[key + 1], scales[key + 2], scales[key + 3]};
    tile.for_each([&](int row, int vector, Ints sum) {
      const Floats score = to_floats(sum) * four_scales[row];
      queries.scores[key + row][vector] = score;
      queries.chunk_highest[vector] = larger(score, queries.chunk_highest[vector]);
    });
  }
}

// kMaxProbability x 2^x for x <= 0, rounded. The parabola is within 0.2%, as near as the rounding allows.
Ints probability_code(Floats x) {
  constexpr float kTop = kMaxProbability;
  const Floats bounded = larger(x, splat(-16));
  const Floats power = nearest(bounded);
  const Floats fraction = polynomial(bounded - power, 0.238429F * kTop, 0.703448F * kTop, 1.000443F * kTop);
  return nearest_ints(times_power_of_two(fraction, power));
}

[[gnu::flatten, gnu::noinline]] void code_probabilities(QueryTile& queries, int keys) {
  for (int vector = 0; vector < kTileVectors; ++vector) {
    const Floats scale = queries.scales[vector];
    const Floats highest = queries.chunk_highest[vector];
    Ints total{};
    for (int key = 0; key < keys; key += kWordBytes) {
      Unsigneds word{};
#pragma GCC unroll 4
      for (int byte = 0; byte < kWordBytes; ++byte) {
        word |= Unsigneds(probability_code((queries.scores[key + byte][vector] - highest) * scale)) << (8 * byte);
      }
      queries.probabilities[key / kWordBytes][vector] = Ints(word);
      total = dot_probabilities(total, Ints(word), 0x01010101 + Ints{});
    }
    queries.chunk_totals[vector] = total;
  }
}

// The weight of a chunk whose highest logit is `logit`. A query's reference moves only when that weight could
// overflow, which spares most chunks a pass over the sums.
Floats weight_of_chunk(QueryTile& queries, int vector, Floats logit) {
  constexpr float kHeadroom = 40;
  Floats& reference = queries.reference[vector];
  if (largest_lane(logit - reference) > kHeadroom) {
    const Floats moved = logit - reference > kHeadroom ? logit : reference;
    const Floats kept = exponential((reference - moved) * kLogOf2);
    queries.totals[vector] *= kept;
    for (QueryFloats& sums : queries.sums) sums[vector] *= kept;
    reference = moved;
  }
  return exponential((logit - reference) * kLogOf2);
}

// Adds the chunk's probabilities to the totals, and gives the weights with which its values join the sums.
void admit_chunk(QueryTile& queries, QueryFloats& weights) {
#pragma GCC unroll 4
  for (int vector = 0; vector < kTileVectors; ++vector) {
    weights[vector] = weight_of_chunk(queries, vector, queries.chunk_highest[vector] * queries.scales[vector]);
    queries.totals[vector] = fused(to_floats(queries.chunk_totals[vector]), weights[vector], queries.totals[vector]);
  }
}

[[gnu::flatten, gnu::noinline]] void weigh_chunk(QueryTile& queries, const std::int8_t* codes, int keys) {
  const int words = keys / kWordBytes;
  QueryFloats weights;
  admit_chunk(queries, weights);
  for (int element = 0; element < kEncoderHeadSize; element += 4) {
    Tile<Ints, 4, kTileVectors> tile;
    tile.clear();
    std::ptrdiff_t word = 0;
    do {
      tile.step([&](int vector) { return queries.probabilities[word][vector]; },
                [&](int row) { return splat_word(codes + (word * kEncoderHeadSize + element + row) * kWordBytes); },
                dot_probabilities);
    } while (++word < words);
    tile.for_each([&](int row, int vector, Ints sum) {
      Floats& so_far = queries.sums[element + row][vector];
      so_far = fused(to_floats(sum), weights[vector], so_far);
    });
  }
}

[[gnu::flatten]] void finish_queries(const QueryTile& tile, const EncoderHead& head, int rows, HostRows output) {
  for (int vector = 0; vector * kLanes < rows; ++vector) {
    const Floats share = 1.F / tile.totals[vector];
    for (int element = 0; element < kEncoderHeadSize; element += kLanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int at = 0; at < kLanes; ++at) square[at] = tile.sums[element + at][vector] * share;
      transpose(square);
      const auto scales = load<Floats>(head.value_scales + element);
      const auto means = load<Floats>(head.value_means + element);
      for (int at = 0; at < least(kLanes, rows - vector * kLanes); ++at) {
        store(row_of(output, vector * kLanes + at) + element, fused(square[at], scales, means));
      }
    }
  }
}

template <auto score = score_chunk, auto weigh = weigh_chunk>
void attend_encoder(const EncoderHead& head, HostRows queries, int rows, HostRows output) {
  QueryTile tile;
  for (int first = 0; first < rows; first += kQueryTile) {
    const int count = least(kQueryTile, rows - first);
    start_queries(tile, {row_of(queries, first), queries.stride}, count);
    for (int key = 0; key < head.keys; key += kEncoderChunk) {
      const int keys = least(kEncoderChunk, head.keys - key);
      score(tile, head.key_codes + key * kKeyBytes, head.key_scales + key, keys);
      code_probabilities(tile, keys);
      weigh(tile, head.value_codes + key * kEncoderHeadSize, keys);
    }
    finish_queries(tile, head, count, {row_of(output, first), output.stride});
  }
}
