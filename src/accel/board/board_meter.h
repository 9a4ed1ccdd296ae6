#pragma once

#include "accel/cpu/cpu_meter.h"

namespace quire::accel::board {

// On the host the board needs what the CPU does for its buffers' mirrors, and for any attention over the paged pool.
class BoardMeter : public cpu::CpuMeter {
 public:
  explicit BoardMeter(const BackendOptions& options) : CpuMeter(options), options_(options.board) {}

  std::unique_ptr<Buffer> allocate(int rows, int columns) override;
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override;
  // It reads K and V where their projection left them, and works in the common scratch.
  std::unique_ptr<EncoderAttention> make_encoder_attention(int, int, int) override { return nullptr; }
  bool runs_experts() const override { return false; }
  void reserve_cross(const execution::KvLayout& layout, int keys) override;
  void reserve_attention(int keys, int head_size) override;
  void reserve_weights(Bytes bytes) override { pool_ += bytes; }

  bool keeps_whole_steps() const override { return options_.attention == BoardAttention::device; }
  std::unique_ptr<Constants> keep(std::span<const Constant> constants) override;
  std::unique_ptr<DeviceHead> make_head(const HeadSpec& spec) override;

  Bytes device_bytes() const override { return pool_; }

 private:
  BoardOptions options_;
  Bytes pool_ = 0;
};

DevicePool describe_pool(const BoardOptions& options);

}  // namespace quire::accel::board
