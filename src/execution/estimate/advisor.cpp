#include "execution/estimate/advisor.h"

#include <fmt/format.h>

namespace quire::execution {
namespace {

// The smaller modes change scores a little, and save time only where the cache is a large part of what a step reads.
// benches/memory.py measures both.
constexpr std::uint64_t kLongContext = 4096;
constexpr std::uint64_t kVeryLongContext = 32768;

}  // namespace

Advice advise_kv_mode(const KvGeometry& geometry, const Workload& workload, std::optional<Bytes> room,
                      bool only_floats) {
  if (geometry.groups.empty()) return {KvMode::fp16, "no layer keeps K/V, so the mode changes nothing"};
  const auto bytes_in = [&](KvMode mode) {
    const Bytes cross = geometry.sequence_bytes(mode, geometry.cross_positions.value_or(0));
    return checked_product({geometry.sequence_bytes(mode, workload.context) + cross, workload.batch});
  };
  const auto size_in = [&](KvMode mode) { return format_bytes(bytes_in(mode)); };
  const auto fits = [&](KvMode mode) { return !room || bytes_in(mode) <= *room; };
  const std::optional<std::string> obstacle = geometry.obstacle_to_turbo();
  const std::string left =
      room ? fmt::format("at most {} is left for K/V", format_bytes(*room)) : "the room for K/V is unknown";

  if (fits(KvMode::fp16) && workload.context <= kLongContext) {
    return {KvMode::fp16, fmt::format("it loses no measurable accuracy, and at this context takes only {}; {}",
                                      size_in(KvMode::fp16), left)};
  }
  if (only_floats) {
    return {KvMode::fp16, fmt::format("it is the smallest mode that this backend attends to: it takes {}, and {}",
                                      size_in(KvMode::fp16), left)};
  }
  if (!room && !obstacle && workload.context > kVeryLongContext) {
    return {KvMode::turbo4, fmt::format("at this context it takes {} against int8's {}, for some accuracy; {}",
                                        size_in(KvMode::turbo4), size_in(KvMode::int8), left)};
  }
  if (fits(KvMode::int8)) {
    return {KvMode::int8, fmt::format("it takes {} against fp16's {}, with little loss of accuracy; {}",
                                      size_in(KvMode::int8), size_in(KvMode::fp16), left)};
  }
  const KvMode smallest = obstacle ? KvMode::int8 : KvMode::turbo4;
  if (fits(smallest)) {
    return {smallest, fmt::format("it is the only mode that fits, at some cost in accuracy: it takes {}, and {}",
                                  size_in(smallest), left)};
  }
  return {smallest, fmt::format("it is the smallest mode{}, yet it takes {} and {}: lower the context or the batch",
                                obstacle ? fmt::format(" ({})", *obstacle) : "", size_in(smallest), left)};
}

}  // namespace quire::execution
