#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/bytes.h"

namespace quire::accel {

// One for each of the board's shaders.
enum class Dispatch { pack_input, project_row, project_tile, heads_row, heads_tile, softmax, pack_halves };
inline constexpr std::array kDispatchNames{"pack_input", "project_row", "project_tile", "heads_row",
                                           "heads_tile", "softmax",     "pack_halves"};

// What the board has done since it was opened.
struct DeviceTraffic {
  std::uint64_t submissions = 0;
  std::array<std::uint64_t, kDispatchNames.size()> dispatches{};
  Bytes uploaded = 0;
  Bytes downloaded = 0;
  double waiting_seconds = 0;

  std::uint64_t count(Dispatch kind) const { return dispatches[static_cast<int>(kind)]; }
  DeviceTraffic& operator+=(const DeviceTraffic& more) {
    submissions += more.submissions;
    for (std::size_t kind = 0; kind < dispatches.size(); ++kind) dispatches[kind] += more.dispatches[kind];
    uploaded += more.uploaded;
    downloaded += more.downloaded;
    waiting_seconds += more.waiting_seconds;
    return *this;
  }
  DeviceTraffic since(const DeviceTraffic& earlier) const {
    DeviceTraffic added{submissions - earlier.submissions, dispatches, uploaded - earlier.uploaded,
                        downloaded - earlier.downloaded, waiting_seconds - earlier.waiting_seconds};
    for (std::size_t kind = 0; kind < dispatches.size(); ++kind) added.dispatches[kind] -= earlier.dispatches[kind];
    return added;
  }
};

struct DeviceUsage {
  std::string device;
  Bytes pool_limit = 0;
  Bytes pool_used = 0;
  DeviceTraffic traffic;
};

}  // namespace quire::accel
