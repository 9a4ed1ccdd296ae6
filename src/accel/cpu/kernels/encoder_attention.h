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
using QueryFloats = Floats[kTileVectors];
using QueryWords = Ints[kTileVectors];

void column_means(HostRows rows, int count, Floats (&means)[kHeadVectors]) {
  for (Floats& mean : means) mean = Floats{};
  for (int row = 0; row < count; ++row) {
    for (int at = 0; at < kHeadVectors; ++at) means[at] += load<Floats>(row_of(rows, row) + at * kLanes);
  }
  for (Floats& mean : means) mean /= static_cast<float>(count);
}

// The keys' mean shifts all of a query's scores alike, so it is dropped, and its outlier channels with it.
void pack_encoder_keys(const EncoderHead& head, HostRows keys) {
  Floats means[kHeadVectors];
  column_means(keys, head.keys, means);
  for (int key = 0; key < head.keys; ++key) {
    alignas(64) float centred[kEncoderHeadSize];
    for (int at = 0; at < kHeadVectors; ++at) {
      store(centred + at * kLanes, load<Floats>(row_of(keys, key) + at * kLanes) - means[at]);
    }
    head.key_scales[key] =
        quantize_input(centred, kSigns.at, centred, head.key_codes + key * kKeyBytes, kEncoderHeadSize);
  }
}

// Codes go in as [key / 4][element][4 keys], so that one word holds an element of four keys.
void pack_encoder_values(const EncoderHead& head, HostRows values) {
  Floats means[kHeadVectors];
  column_means(values, head.keys, means);
  const auto centred = [&](int key, int at) { return load<Floats>(row_of(values, key) + at * kLanes) - means[at]; };
  Floats factors[kHeadVectors] = {};
  for (int key = 0; key < head.keys; ++key) {
    for (int at = 0; at < kHeadVectors; ++at) factors[at] = larger(magnitude(centred(key, at)), factors[at]);
  }
  for (int at = 0; at < kHeadVectors; ++at) {
    store(head.value_means + at * kLanes, means[at]);
    store(head.value_scales + at * kLanes, factors[at] / 127);
    factors[at] = 127 / larger(factors[at], splat(1e-30F));
  }
  for (int key = 0; key < head.keys; key += kWordBytes) {
    for (int at = 0; at < kHeadVectors; ++at) {
      Unsigneds words{};
      for (int byte = 0; byte < kWordBytes; ++byte) {
        words |= Unsigneds(nearest_ints(centred(key + byte, at) * factors[at]) & 0xff) << (8 * byte);
      }
      store(head.value_codes + key * kEncoderHeadSize + at * kLanes * kWordBytes, words);
    }
  }
}

void pack_encoder_head(const EncoderHead& head, HostRows keys, HostRows values) {
  pack_encoder_keys(head, keys);
  pack_encoder_values(head, values);
}

// A tile of queries, each in its own lane, and their softmax so far.
struct QueryTile {
  QueryWords codes[kEncoderHeadSize / kWordBytes];
  QueryWords offsets;  // cancel the keys' kInputOffset
  QueryFloats scales;  // to base-2 logits
  QueryFloats highest;
  QueryFloats totals;
  QueryFloats sums[kEncoderHeadSize];

  QueryFloats scores[kEncoderChunk];
  QueryFloats chunk_highest;
  QueryWords probabilities[kEncoderChunk / kWordBytes];
};

void start_queries(QueryTile& tile, HostRows queries, int rows) {
  for (int query = 0; query < kQueryTile; ++query) {
    alignas(64) float rotated[kEncoderHeadSize];
    alignas(64) std::int8_t codes[kEncoderHeadSize];
    std::int32_t sum = 0;
    const float scale =
        quantize_weights(row_of(queries, least(query, rows - 1)), kSigns.at, rotated, codes, kEncoderHeadSize, &sum);
    const int vector = query / kLanes;
    const int lane = query % kLanes;
    for (int word = 0; word < kEncoderHeadSize / kWordBytes; ++word) {
      tile.codes[word][vector][lane] = load<std::int32_t>(codes + word * kWordBytes);
    }
    tile.offsets[vector][lane] = -kInputOffset * sum;
    tile.scales[vector][lane] = scale * kLog2OfE / __builtin_sqrtf(kEncoderHeadSize);
  }
  for (Floats& highest : tile.highest) highest = splat(-kInfinity);
  __builtin_memset(tile.totals, 0, sizeof tile.totals);
  __builtin_memset(tile.sums, 0, sizeof tile.sums);
}

[[gnu::flatten, gnu::noinline]] void score_chunk(QueryTile& queries, const std::int8_t* codes, const float* scales,
                                                 int keys) {
  for (Floats& highest : queries.chunk_highest) highest = splat(-0x1p100F);
  for (int key = 0; key < keys; key += 4, codes += 4 * kKeyBytes) {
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
Unsigneds probability_code(Floats x) {
  const Floats bounded = larger(x, splat(-16));
  const Floats power = nearest(bounded);
  constexpr float kTop = kMaxProbability;
  const Floats fraction = polynomial(bounded - power, 0.238429F * kTop, 0.703448F * kTop, 1.000443F * kTop);
  return Unsigneds(nearest_ints(times_power_of_two(fraction, power)));
}

[[gnu::flatten, gnu::noinline]] void code_probabilities(QueryTile& queries, int keys) {
  for (int vector = 0; vector < kTileVectors; ++vector) {
    const Floats scale = queries.scales[vector];
    const Floats highest = queries.chunk_highest[vector];
    for (int key = 0; key < keys; key += kWordBytes) {
      Unsigneds word{};
#pragma GCC unroll 4
      for (int byte = 0; byte < kWordBytes; ++byte) {
        word |= probability_code((queries.scores[key + byte][vector] - highest) * scale) << (8 * byte);
      }
      queries.probabilities[key / kWordBytes][vector] = Ints(word);
    }
  }
}

[[gnu::flatten, gnu::noinline]] void weigh_chunk(QueryTile& queries, const std::int8_t* codes, int keys) {
  const int words = keys / kWordBytes;
  QueryFloats kept;
  QueryFloats added;
  for (int vector = 0; vector < kTileVectors; ++vector) {
    const Floats chunk = queries.chunk_highest[vector] * queries.scales[vector];
    const Floats highest = larger(chunk, queries.highest[vector]);
    kept[vector] = exponential((queries.highest[vector] - highest) / kLog2OfE);
    added[vector] = exponential((chunk - highest) / kLog2OfE);
    queries.highest[vector] = highest;
    Ints total{};
    for (int word = 0; word < words; ++word) {
      total = dot_probabilities(total, queries.probabilities[word][vector], 0x01010101 + Ints{});
    }
    queries.totals[vector] = fused(to_floats(total), added[vector], queries.totals[vector] * kept[vector]);
  }
  for (int element = 0; element < kEncoderHeadSize; element += 4) {
    Tile<Ints, 4, kTileVectors> tile{};
    std::ptrdiff_t word = 0;
    do {
      tile.step([&](int vector) { return queries.probabilities[word][vector]; },
                [&](int row) { return splat_word(codes + (word * kEncoderHeadSize + element + row) * kWordBytes); },
                dot_probabilities);
    } while (++word < words);
    tile.for_each([&](int row, int vector, Ints sum) {
      Floats& so_far = queries.sums[element + row][vector];
      so_far = fused(to_floats(sum), added[vector], so_far * kept[vector]);
    });
  }
}

void finish_queries(QueryTile& tile, const EncoderHead& head, int rows, HostRows output) {
  for (int vector = 0; vector < kTileVectors; ++vector) {
    const Floats share = 1.F / tile.totals[vector];
    for (int element = 0; element < kEncoderHeadSize; ++element) {
      Floats& sum = tile.sums[element][vector];
      sum = fused(sum * share, splat(head.value_scales[element]), splat(head.value_means[element]));
    }
  }
  for (int query = 0; query < rows; ++query) {
    const auto* column = reinterpret_cast<const std::byte*>(tile.sums) + query * sizeof(float);
    float* out = row_of(output, query);
    for (int element = 0; element < kEncoderHeadSize; ++element) {
      out[element] = load<float>(column + element * sizeof(QueryFloats));
    }
  }
}

void attend_encoder(const EncoderHead& head, HostRows queries, int rows, HostRows output) {
  QueryTile tile;
  for (int first = 0; first < rows; first += kQueryTile) {
    const int count = least(kQueryTile, rows - first);
    start_queries(tile, {row_of(queries, first), queries.stride}, count);
    for (int key = 0; key < head.keys; key += kEncoderChunk) {
      const int keys = least(kEncoderChunk, head.keys - key);
      score_chunk(tile, head.key_codes + key * kKeyBytes, head.key_scales + key, keys);
      code_probabilities(tile, keys);
      weigh_chunk(tile, head.value_codes + key * kEncoderHeadSize, keys);
    }
    finish_queries(tile, head, count, {row_of(output, first), output.stride});
  }
}
