#pragma once

#include "accel/backend.h"
#include "accel/vector_math.h"

namespace quire::accel::cpu {

class CpuMeter : public Meter {
 public:
  explicit CpuMeter(const BackendOptions& options);

  const VectorMath& math() const override { return math_; }
  execution::Precision precision() const override { return precision_; }

  std::unique_ptr<Buffer> allocate(int rows, int columns) override;
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override;
  std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) override;
  void reserve_attention(int keys, int head_size) override;
  void reserve_weights(Bytes bytes) override { weights_ += bytes; }

  Bytes weight_bytes() const override { return weights_; }
  Bytes scratch_bytes() const override { return buffers_ + kernel_scratch_; }

 private:
  VectorMath math_;
  execution::Precision precision_;
  int threads_;
  Bytes weights_ = 0;
  Bytes buffers_ = 0;
  Bytes kernel_scratch_ = 0;  // shared by all layers, so the largest counts
};

}  // namespace quire::accel::cpu
