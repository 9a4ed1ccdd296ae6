#include "accel/backend.h"

#include "accel/board/board.h"
#include "accel/board/board_meter.h"
#include "accel/cpu/cpu_backend.h"
#include "accel/cpu/cpu_meter.h"
#include "base/host.h"

namespace quire::accel {

int BackendOptions::chosen_threads() const { return threads ? *threads : usable_processors(); }

Isa BackendOptions::chosen_isa() const { return isa ? *isa : supported_isas().back(); }

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  if (options.kind == BackendKind::board) return board::open(options);
  return std::make_unique<cpu::CpuBackend>(options);
}

std::unique_ptr<Meter> make_meter(const BackendOptions& options) {
  if (options.kind == BackendKind::board) return std::make_unique<board::BoardMeter>(options);
  return std::make_unique<cpu::CpuMeter>(options);
}

std::optional<DevicePool> describe_device_pool(const BackendOptions& options) {
  if (options.kind == BackendKind::board) return board::describe_pool(options.board);
  return std::nullopt;
}

execution::KvMode default_kv_mode(BackendKind kind, execution::Precision precision) {
  const bool exact = precision == execution::Precision::fp32 || kind == BackendKind::board;
  return exact ? execution::KvMode::fp32 : execution::KvMode::fp16;
}

}  // namespace quire::accel
