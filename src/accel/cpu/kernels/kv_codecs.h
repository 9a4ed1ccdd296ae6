#pragma once

// How one head vector of K or V is stored. `read` gives the vector of elements from `index`, before any scale.
// `encode` writes `count` elements and returns their scale. Each run of kRun elements starts at a whole byte.

#include "accel/cpu/kernels/quantize.h"
#include "accel/cpu/kernels/rows.h"

using execution::kBlockTokens;
using execution::KvMode;

struct FloatCodec {
  static constexpr int kBits = 32;
  static constexpr int kRun = 1;
  static constexpr bool kScaled = false;
  static Floats read(const std::byte* from, int index) { return load<Floats>(from + 4 * index); }
  static float encode(const float* values, std::byte* to, int count) {
    __builtin_memcpy(to, values, count * sizeof(float));
    return 1;
  }
};

struct HalfCodec {
  static constexpr int kBits = 16;
  static constexpr int kRun = 1;
  static constexpr bool kScaled = false;
  static Floats read(const std::byte* from, int index) { return load_halves(from + 2 * index); }
  static float encode(const float* values, std::byte* to, int count) {
    for (int at = 0; at < count; at += kLanes) store_halves(to + 2 * at, within_half_range(load<Floats>(values + at)));
    return 1;
  }
};

struct ByteCodec {
  static constexpr int kBits = 8;
  static constexpr int kRun = 1;
  static constexpr bool kScaled = true;
  static Floats read(const std::byte* from, int index) { return to_floats(load_bytes(from + index)); }
  static float encode(const float* values, std::byte* to, int count) {
    return round_to_codes<0>(values, largest_magnitude(values, count), reinterpret_cast<std::int8_t*>(to), count);
  }
};

// Of each 32 elements, the first 16 take the low halves of 16 bytes and the rest the high halves.
struct NibbleCodec {
  static constexpr int kBits = 4;
  static constexpr int kRun = 32;
  static constexpr bool kScaled = true;
  // The Lloyd-Max levels of a unit normal distribution, which rotated values follow.
  static constexpr float kLevels[16] = {-2.7326F, -2.0690F, -1.6180F, -1.2562F, -0.9423F, -0.6568F, -0.3880F, -0.1284F,
                                        0.1284F,  0.3880F,  0.6568F,  0.9423F,  1.2562F,  1.6180F,  2.0690F,  2.7326F};

  static Floats read(const std::byte* from, int index) {
    return look_up(kLevels, (load_bytes(from + (index >> 5 << 4) + (index & 15)) >> ((index & 16) >> 2)) & 15);
  }
  static float encode(const float* values, std::byte* to, int count) {
    const float energy = dot(values, values, count);
    const float deviation = __builtin_sqrtf(energy / static_cast<float>(count));
    Floats agreement{};
    const auto nearest_level = [&](int at) {
      const Floats x = load<Floats>(values + at);
      Ints level{};
      for (int above = 1; above < 16; ++above) level -= x > (kLevels[above - 1] + kLevels[above]) / 2 * deviation;
      agreement = fused(x, look_up(kLevels, level), agreement);
      return level;
    };
    for (int byte = 0; byte < count / 2; byte += kLanes) {
      const int at = byte + byte / 16 * 16;
      const Ints low = nearest_level(at);
      store_bytes(to + byte, low + (((nearest_level(at + 16) ^ 8) - 8) * 16));
    }
    // The scale at which the error is at right angles to the vector, so that sums of many are not shrunk.
    return energy > 0 ? energy / sum_of_lanes(agreement) : 0;
  }
};

// Calls body.operator()<KeyCodec, ValueCodec>().
template <typename Body>
void with_codecs(KvMode mode, const Body& body) {
  switch (mode) {
    case KvMode::fp32:
      return body.template operator()<FloatCodec, FloatCodec>();
    case KvMode::fp16:
      return body.template operator()<HalfCodec, HalfCodec>();
    case KvMode::int8:
      return body.template operator()<ByteCodec, ByteCodec>();
    case KvMode::turbo4:
      return body.template operator()<ByteCodec, NibbleCodec>();
  }
}

// The bytes of a block's elements, after which its scales follow.
template <typename Codec>
int element_bytes(const HeadCache& cache) {
  return kBlockTokens * cache.stored_size * Codec::kBits / 8;
}

// Quantised heads are stored rotated, in the longest runs that divide them. Queries are rotated to match and outputs
// rotated back, so the cache is never unpacked. Calls body.operator()<run>().
template <typename Body>
void with_head_run(const HeadCache& cache, const Body& body) {
  if (cache.stored_size % 64 == 0) return body.template operator()<64>();
  if (cache.stored_size % 32 == 0) return body.template operator()<32>();
  body.template operator()<16>();
}

// Writes stored_size floats: the head after its norm and rotary embedding, as the cache's mode wants it.
template <typename Codec>
void prepare_head(const HeadCache& cache, const HeadVector& head, float* prepared) {
  const int size = cache.head_size;
  if (head.norm != nullptr) {
    normalize(*head.norm, head.values, prepared, size);
  } else {
    for_each_piece(size, [&](Piece piece) { piece.write(prepared, piece.read(head.values)); });
  }
  if (head.rotation != nullptr) {
    const int half = head.rotary_size / 2;
    for_each_piece(half, [&](Piece piece) {
      const Floats cosine = piece.read(head.rotation);
      const Floats sine = piece.read(head.rotation + half);
      const Floats first = piece.read(prepared);
      const Floats second = piece.read(prepared + half);
      piece.write(prepared, first * cosine - second * sine);
      piece.write(prepared + half, second * cosine + first * sine);
    });
  }
  if (head.factor != 1) scale_row(prepared, head.factor, size);
  for (int at = size; at < cache.stored_size; ++at) prepared[at] = 0;
  if constexpr (Codec::kScaled) {
    with_head_run(cache, [&]<int kRun>() { rotate<kRun>(prepared, cache.stored_size); });
  }
}

template <typename Codec>
void store_scale(const HeadCache& cache, std::byte* elements, int slot, float scale) {
  if constexpr (Codec::kScaled) {
    narrow_to_halves(&scale, reinterpret_cast<std::uint16_t*>(elements + element_bytes<Codec>(cache)) + slot, 1);
  }
}

void store_token(const HeadCache& cache, int position, const HeadVector& key, const HeadVector& value) {
  with_codecs(cache.mode, [&]<typename KeyCodec, typename ValueCodec>() {
    const int size = cache.stored_size;
    const int slot = position % kBlockTokens;
    std::byte* keys = cache.blocks[position / kBlockTokens] + cache.key_offset;
    std::byte* values = cache.blocks[position / kBlockTokens] + cache.value_offset;
    alignas(64) float prepared[kMaxHeadSize];
    alignas(64) std::byte encoded[sizeof prepared];

    prepare_head<KeyCodec>(cache, key, prepared);
    store_scale<KeyCodec>(cache, keys, slot, KeyCodec::encode(prepared, encoded, size));
    constexpr int kBytes = KeyCodec::kBits / 8;
#pragma GCC unroll 8
    for (int at = 0; at < size; ++at) {
      __builtin_memcpy(keys + (at * kBlockTokens + slot) * kBytes, encoded + at * kBytes, kBytes);
    }

    prepare_head<ValueCodec>(cache, value, prepared);
    std::byte* row = values + slot * size * ValueCodec::kBits / 8;
    store_scale<ValueCodec>(cache, values, slot, ValueCodec::encode(prepared, row, size));
  });
}
