#pragma once

// The two products of the encoder's attention on AMX. A chunk of keys, a head and a tile of queries are each 64 long,
// so either product is four squares of one step.

#include "accel/cpu/kernels/amx_registers.h"
#include "accel/cpu/kernels/encoder_attention.h"

static_assert(kEncoderChunk == kTileDepth && kEncoderHeadSize == kTileDepth && kQueryTile == kTileDepth);

// Turns each chunk's value codes to [element][64 keys], with zeros past the last key.
void pack_encoder_head_for_tiles(const EncoderHead& head, HostRows keys, HostRows values) {
  kAvx512Kernels.pack_encoder_head(head, keys, values);
  for (int key = 0; key < head.keys; key += kEncoderChunk) {
    std::int8_t* chunk = head.value_codes + key * kEncoderHeadSize;
    Floats squares[kHeadVectors][kLanes] = {};
    for (int word = 0; word < least(kEncoderChunk, head.keys - key) / kWordBytes; ++word) {
      for (int at = 0; at < kHeadVectors; ++at) {
        squares[at][word] = load<Floats>(chunk + (word * kHeadVectors + at) * sizeof(Floats));
      }
    }
    for (auto& square : squares) transpose(square);
    __builtin_memcpy(chunk, squares, sizeof squares);
  }
}

template <UnsignedSide kUnsigned>
void multiply_chunk(const std::int8_t* left, std::ptrdiff_t row_bytes, const QueryWords* right, QueryWords* sums) {
  for (int vector = 0; vector < kTileVectors; vector += 2) {
    for (int row = 0; row < kTileDepth; row += 2 * kTileRows) {
      clear_square();
      add_to_square<kUnsigned>({left + row * row_bytes, left + (row + kTileRows) * row_bytes, row_bytes},
                               {right[0] + vector, right[0] + vector + 1, sizeof(QueryWords)});
      store_square(sums[row] + vector, sums[row + kTileRows] + vector, sizeof(QueryWords));
    }
  }
}

// The integer sums of both products go where the scores do, so that the tile stays in the first-level cache.
QueryWords* integer_sums(QueryTile& queries) { return reinterpret_cast<QueryWords*>(queries.scores); }

[[gnu::flatten, gnu::noinline]] void score_chunk_on_tiles(QueryTile& queries, const std::int8_t* codes,
                                                          const float* scales, int keys) {
  multiply_chunk<UnsignedSide::left>(codes, kKeyBytes, queries.codes, integer_sums(queries));
  QueryFloats highest;
  for (Floats& lanes : highest) lanes = splat(kBelowAnyScore);
  for (int key = 0; key < keys; ++key) {
    const Floats scale = splat(scales[key]);
#pragma GCC unroll 4
    for (int vector = 0; vector < kTileVectors; ++vector) {
      Floats& score = queries.scores[key][vector];
      score = to_floats(Ints(score) + queries.offsets[vector]) * scale;
      highest[vector] = larger(score, highest[vector]);
    }
  }
  __builtin_memcpy(queries.chunk_highest, highest, sizeof highest);
}

[[gnu::flatten, gnu::noinline]] void weigh_chunk_on_tiles(QueryTile& queries, const std::int8_t* codes, int /*keys*/) {
  multiply_chunk<UnsignedSide::right>(codes, kEncoderChunk, queries.probabilities, integer_sums(queries));
  QueryFloats weights;
  admit_chunk(queries, weights);
  for (int element = 0; element < kEncoderHeadSize; ++element) {
#pragma GCC unroll 4
    for (int vector = 0; vector < kTileVectors; ++vector) {
      Floats& so_far = queries.sums[element][vector];
      so_far = fused(to_floats(Ints(queries.scores[element][vector])), weights[vector], so_far);
    }
  }
}

void attend_encoder_on_tiles(const EncoderHead& head, HostRows queries, int rows, HostRows output) {
  const TileRegisters registers(kTileRows);
  attend_encoder<score_chunk_on_tiles, weigh_chunk_on_tiles>(head, queries, rows, output);
}
