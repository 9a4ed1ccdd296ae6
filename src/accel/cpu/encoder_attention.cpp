#include "accel/cpu/encoder_attention.h"

#include <algorithm>
#include <cmath>

#include "accel/cpu/host_buffer.h"
#include "accel/cpu/host_kv_store.h"
#include "accel/cpu/paged_attention.h"

namespace quire::accel::cpu {
namespace {

bool runs_in_int8(const EncoderShape& shape) {
  return is_integer(shape.precision) && shape.head_size == kEncoderHeadSize && shape.rows % 4 == 0;
}

Bytes int8_head_bytes(int rows) {
  return round_up(rows, kEncoderChunk) * (coded_row_bytes(kEncoderHeadSize) + kEncoderHeadSize + sizeof(float)) +
         2 * sizeof(float) * kEncoderHeadSize;
}

execution::KvLayout float_layout(const EncoderShape& shape) {
  return {.layers = 1, .kv_heads = shape.heads, .head_size = shape.head_size, .mode = execution::KvMode::fp32};
}

class Int8EncoderAttention : public EncoderAttention {
 public:
  Int8EncoderAttention(Workers& workers, const EncoderShape& shape)
      : workers_(workers), memory_(encoder_attention_bytes(shape)) {
    const int slots = round_up(shape.rows, kEncoderChunk);
    for (int head = 0; head < shape.heads; ++head) {
      auto* key_codes = memory_.data<std::int8_t>() + head * int8_head_bytes(shape.rows);
      std::int8_t* value_codes = key_codes + slots * coded_row_bytes(kEncoderHeadSize);
      auto* value_scales = reinterpret_cast<float*>(value_codes + slots * kEncoderHeadSize);
      float* value_means = value_scales + kEncoderHeadSize;
      float* key_scales = value_means + kEncoderHeadSize;
      heads_.push_back({.keys = shape.rows,
                        .key_codes = key_codes,
                        .key_scales = key_scales,
                        .value_codes = value_codes,
                        .value_scales = value_scales,
                        .value_means = value_means});
    }
  }

  void set_keys(Rows qkv) override {
    const int heads = std::ssize(heads_);
    workers_.pool.run(heads, [&](int head, int) {
      workers_.kernels.pack_encoder_head(heads_[head], head_of(qkv, 0, heads + head),
                                         head_of(qkv, 0, 2 * heads + head));
    });
  }

  void attend(Rows qkv, Rows output) override {
    constexpr int kQueries = 64;
    const int tiles = divide_up(qkv.count, kQueries);
    workers_.pool.run(std::ssize(heads_) * tiles, [&](int task, int) {
      const int head = task / tiles;
      const int first = task % tiles * kQueries;
      workers_.kernels.attend_encoder(heads_[head], head_of(qkv, first, head), std::min(kQueries, qkv.count - first),
                                      head_of(output, first, head));
    });
  }

 private:
  static HostRows head_of(Rows rows, int first, int head) {
    const HostRows view = HostBuffer::view(rows);
    return {view[first] + head * kEncoderHeadSize, view.stride};
  }

  Workers& workers_;
  Pages memory_;
  std::vector<EncoderHead> heads_;
};

// Where int8 does not apply, the encoder is cross-attention over fp32 blocks of its own.
class FloatEncoderAttention : public EncoderAttention {
 public:
  FloatEncoderAttention(Workers& workers, const EncoderShape& shape)
      : paged_(workers),
        store_(float_layout(shape)),
        blocks_(allocate_blocks(store_, 0, divide_up(shape.rows, execution::kBlockTokens))),
        spec_{.cache = {.store = &store_, .layer = 0},
              .query_heads = shape.heads,
              .scale = 1 / std::sqrt(static_cast<float>(shape.head_size))},
        keys_(shape.rows) {}

  void set_keys(Rows qkv) override {
    const HostRows view = HostBuffer::view(qkv);
    paged_.store(spec_.cache, blocks_, 0, {view.data + spec_.query_heads * spec_.cache.layout().head_size, view.stride},
                 keys_);
  }

  void attend(Rows qkv, Rows output) override {
    const SequenceRows run{.count = qkv.count, .num_outputs = qkv.count, .block_table = blocks_};
    paged_.cross_attention(spec_, {&run, 1}, keys_, HostBuffer::view(qkv), HostBuffer::view(output));
  }

 private:
  PagedAttention paged_;
  HostKvStore store_;
  std::vector<BlockId> blocks_;
  AttentionSpec spec_;
  int keys_;
};

}  // namespace

std::unique_ptr<EncoderAttention> make_encoder_attention(Workers& workers, const EncoderShape& shape) {
  if (runs_in_int8(shape)) return std::make_unique<Int8EncoderAttention>(workers, shape);
  return std::make_unique<FloatEncoderAttention>(workers, shape);
}

Bytes encoder_attention_bytes(const EncoderShape& shape) {
  if (runs_in_int8(shape)) return shape.heads * int8_head_bytes(shape.rows);
  return divide_up(shape.rows, execution::kBlockTokens) * float_layout(shape).block_bytes();
}

}  // namespace quire::accel::cpu
