#pragma once

#include <string_view>

#include "base/arithmetic.h"
#include "base/bytes.h"

// How weights and K/V are stored, and so how large they are. The pool, the kernels and the estimator all ask here.
namespace quire::execution {

enum class Precision { int4, int8, fp16, fp32 };

// At these, products are sums of integers, and a weight that is stored quantised keeps its own format.
constexpr bool is_integer(Precision precision) { return precision == Precision::int4 || precision == Precision::int8; }

// int8 keeps one byte per element and an fp16 scale per head vector. turbo4 keeps K like that, and V in 4 bits.
enum class KvMode { fp16, fp32, int8, turbo4 };

std::string_view name_of(Precision precision);
std::string_view name_of(KvMode mode);

inline constexpr int kBlockTokens = 32;
inline constexpr Bytes kKvScaleBytes = 2;

constexpr Bytes key_bytes(KvMode mode, Bytes head_size) {
  if (mode == KvMode::fp32) return 4 * head_size;
  return mode == KvMode::fp16 ? 2 * head_size : head_size + kKvScaleBytes;
}

constexpr Bytes value_bytes(KvMode mode, Bytes head_size) {
  return mode == KvMode::turbo4 ? divide_up(head_size, 2) + kKvScaleBytes : key_bytes(mode, head_size);
}

// One model's K/V block: kBlockTokens tokens of every layer and KV head.
struct KvLayout {
  int layers;
  int kv_heads;
  int head_size;
  KvMode mode;

  // Heads are padded to whole vector registers.
  constexpr int stored_head_size() const { return round_up(head_size, mode == KvMode::turbo4 ? 32 : 16); }
  constexpr Bytes head_key_bytes() const { return kBlockTokens * key_bytes(mode, stored_head_size()); }
  constexpr Bytes head_bytes() const { return head_key_bytes() + kBlockTokens * value_bytes(mode, stored_head_size()); }

  // Whole pages, so that a block can be given back by itself. One of no layers still pays for its place in the prefix
  // cache.
  Bytes block_bytes() const;
  // Refuses a mode that this head size cannot use.
  void check() const;
};

}  // namespace quire::execution
