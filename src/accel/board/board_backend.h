#pragma once

#include <memory>
#include <optional>

#include "accel/backend.h"
#include "accel/board/device/tables.h"
#include "accel/cpu/paged_attention.h"

namespace quire::accel::board {

// What the backends of all models have in common.
struct OpenBoard {
  explicit OpenBoard(const BackendOptions& backend);

  BoardOptions options;
  cpu::Workers workers;
  cpu::PagedAttention paged;
  Queue queue;
  std::optional<Tables> tables;  // where it keeps whole steps
};

// What does not depend on --board-attention. Linear layers and the attention of Whisper's encoder are recorded for the
// device. Attention over packed texts runs on the host, and fetching its input is what submits them.
class BoardBackend : public Backend {
 public:
  BoardBackend(std::shared_ptr<OpenBoard> board, execution::Precision precision);

  ThreadPool& threads() override { return board_->workers.pool; }
  const VectorMath& math() const override { return board_->workers.math; }
  execution::Precision precision() const override { return precision_; }
  std::unique_ptr<Backend> for_model(execution::Precision wanted, Bytes weight_bytes) override;
  std::optional<DeviceUsage> device_usage() const override { return queue().usage(); }

  std::unique_ptr<Buffer> allocate(int rows, int columns) override;
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override;
  std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) override;

  HostRows read(Rows rows) override;
  HostRows write(Rows rows) override;
  HostRows overwrite(Rows rows) override;
  void will_read(Rows rows) override;
  void finish() override { queue().submit(); }

  void linear(const Linear& linear, Rows input, Rows output, const Linear* next) override;
  void refined_linear(const Linear& linear, Rows input, Rows output) override;
  bool runs_experts() const override { return false; }
  void grouped_linear(std::span<const RowGroup> groups, std::span<const int> sources, Rows input, Rows output) override;
  void packed_attention(int heads, std::span<const PackedText> texts, Rows qkv, Rows output) override;

 protected:
  OpenBoard& board() const { return *board_; }
  Queue& queue() const { return board_->queue; }

 private:
  std::shared_ptr<OpenBoard> board_;
  execution::Precision precision_;
};

// One for each value of --board-attention.
std::unique_ptr<Backend> make_host_attention_backend(std::shared_ptr<OpenBoard> board, execution::Precision precision);
std::unique_ptr<Backend> make_whole_step_backend(std::shared_ptr<OpenBoard> board, execution::Precision precision);

}  // namespace quire::accel::board
