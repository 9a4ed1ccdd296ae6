#pragma once

#include <memory>

#include "accel/backend.h"

namespace quire::accel {

// What a model takes of a backend: asked to allocate and pack, it reads no weight and only counts the bytes.
class Meter : public Allocator {
 public:
  explicit Meter(const BackendOptions& options);

  std::unique_ptr<Buffer> allocate(int rows, int columns) override;
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override;
  std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) override;
  void reserve_cross(const execution::KvLayout& layout, int keys) override;
  // Counts the threads' scratch for self-attention over `keys` positions.
  void reserve_attention(int keys, int head_size);

  Bytes weight_bytes() const { return weights_; }
  Bytes scratch_bytes() const { return buffers_ + kernel_scratch_; }
  // Of the board's pool. The two above then count only what stays on the host.
  Bytes device_bytes() const { return pool_; }

 private:
  execution::Precision precision_;
  int threads_;
  std::optional<BoardOptions> board_;
  Bytes pool_ = 0;
  Bytes weights_ = 0;
  Bytes buffers_ = 0;
  Bytes kernel_scratch_ = 0;
};

}  // namespace quire::accel
