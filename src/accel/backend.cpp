#include "accel/backend.h"

#include <algorithm>

#include "accel/board/board.h"
#include "accel/board/board_meter.h"
#include "accel/cpu/cpu_backend.h"
#include "accel/cpu/cpu_meter.h"
#include "accel/device_head.h"
#include "accel/each_row.h"
#include "base/error.h"
#include "base/host.h"

namespace quire::accel {

int BackendOptions::chosen_threads() const { return threads ? *threads : usable_processors(); }

Isa BackendOptions::chosen_isa() const { return isa ? *isa : supported_isas().back(); }

std::unique_ptr<DeviceHead> Allocator::make_head(const HeadSpec& /*spec*/) { return nullptr; }

void Backend::map_rows(const RowMap& map, Rows input, Rows output) {
  const HostRows sources = read(input);
  const HostRows targets = write(output);
  for_each_row(*this, output.count, [&](int row) {
    const std::span<float> target(targets[row], map.columns);
    const float* source = sources[row] + map.first_column;
    if (map.norm != nullptr) {
      thread_local std::vector<float> normalised;
      normalised.resize(target.size());
      for (std::size_t at = 0; at < target.size(); at += map.norm->gain.size())
        math().normalize(*map.norm, source + at, &normalised[at]);
      source = normalised.data();
    }
    if (map.join == RowMap::Join::add) return math().add_scaled(target, source, map.scale);
    if (map.join == RowMap::Join::multiply) {
      math().multiply_each(target, source);
    } else if (source != target.data()) {
      std::copy_n(source, target.size(), target.begin());
    }
    if (map.scale != 1) math().scale(target, map.scale);
  });
}

void Backend::add_weights(const Linear& /*table*/, std::span<const int> /*outputs*/, Rows /*output*/) {
  fail(Fault::internal, "this backend reads its embeddings from their file");
}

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
