#include "accel/board/board_meter.h"

#include "accel/board/board.h"
#include "accel/board/linear/weight_format.h"
#include "accel/board/sizes.h"

namespace quire::accel::board {
namespace {

// About what lavapipe keeps resident once it has compiled the shaders of a text model and Whisper.
constexpr Bytes kVulkanDriverBytes = 112 * kMiB;

}  // namespace

std::unique_ptr<Buffer> BoardMeter::allocate(int rows, int columns) {
  pool_ += pool_charge(rows * row_bytes(columns));
  return CpuMeter::allocate(rows, columns);
}

std::unique_ptr<Linear> BoardMeter::pack(const LinearSpec& spec) {
  pool_ += LayerPieces(spec, precision()).charge();
  return nullptr;
}

void BoardMeter::reserve_cross(const execution::KvLayout& layout, int keys) {
  pool_ += cross_slots(options_, layout) * pool_charge(cross_bytes(layout, keys));
}

void BoardMeter::reserve_attention(int keys, int head_size) {
  if (!keeps_whole_steps()) CpuMeter::reserve_attention(keys, head_size);
}

std::unique_ptr<Constants> BoardMeter::keep(std::span<const Constant> constants) {
  if (keeps_whole_steps()) pool_ += pool_charge(constants_bytes(constants));
  return nullptr;
}

// What a ResidentHead allocates.
std::unique_ptr<DeviceHead> BoardMeter::make_head(const HeadSpec& spec) {
  if (!keeps_whole_steps()) return nullptr;
  keep(constants_of(spec));
  allocate(spec.scan_rows, spec.exact.columns);
  allocate(spec.state_rows, kListColumns);
  return nullptr;
}

DevicePool describe_pool(const BoardOptions& options) {
  const DeviceLimits limits = limits_of_device(options);
  const bool holds_kv = options.attention == BoardAttention::device;
  return {.backend = std::string(name_of(BackendKind::board)),
          .size_option = "--board-pool",
          .limit = options.pool,
          .reserved = kCommonBytes + (holds_kv ? kTableBytes : 0),
          .driver_bytes = kVulkanDriverBytes,
          .in_host_memory = !limits.own_memory,
          .holds_kv = holds_kv,
          // Each block is an allocation. A model's layers take about four each, so a quarter is ample for them.
          .most_blocks = limits.most_allocations - limits.most_allocations / 4,
          // The driver and a desktop need some too.
          .card_bytes = limits.own_memory.value_or(0) / 8 * 7};
}

}  // namespace quire::accel::board
