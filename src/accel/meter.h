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

  Bytes weight_bytes() const { return weights_; }
  Bytes scratch_bytes() const { return buffers_ + kernel_scratch_; }

 private:
  execution::Precision precision_;
  int threads_;
  Bytes weights_ = 0;
  Bytes buffers_ = 0;
  Bytes kernel_scratch_ = 0;
};

}  // namespace quire::accel
