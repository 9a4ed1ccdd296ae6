#include "accel/backend.h"

#include "accel/board/board.h"
#include "accel/board/board_meter.h"
#include "accel/cpu/cpu_backend.h"
#include "accel/cpu/cpu_meter.h"

namespace quire::accel {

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
