#include "accel/board/board_meter.h"

#include "accel/board/board.h"
#include "accel/board/sizes.h"

namespace quire::accel::board {
namespace {

// Measured: docs/memory.md has the method.
constexpr Bytes kVulkanDriverBytes = 112 * kMiB;

}  // namespace

std::unique_ptr<Buffer> BoardMeter::allocate(int rows, int columns) {
  pool_ += pool_charge(rows * row_bytes(columns));
  return CpuMeter::allocate(rows, columns);
}

std::unique_ptr<Linear> BoardMeter::pack(const LinearSpec& spec) {
  pool_ += linear_charge(spec);
  return nullptr;
}

void BoardMeter::reserve_cross(const execution::KvLayout& layout, int keys) {
  pool_ += cross_slots(options_, layout) * pool_charge(cross_bytes(layout, keys));
}

DevicePool describe_pool(const BoardOptions& options) {
  return {.backend = std::string(name_of(BackendKind::board)),
          .size_option = "--board-pool",
          .limit = options.pool,
          .reserved = kCommonBytes,
          .driver_bytes = kVulkanDriverBytes,
          .in_host_memory = shares_host_memory(options)};
}

}  // namespace quire::accel::board
