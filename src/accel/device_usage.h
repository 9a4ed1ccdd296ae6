#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace quire::accel {

// The kinds of work that a device is given. They are fields of the report of `profile`, on every backend.
enum class Dispatch {
  pack_input,
  project_row,
  project_tile,
  heads_row,
  heads_tile,
  softmax,
  pack_halves,
  round_input,
  integer_row,
  integer_tile,
  gather,
  store_kv,
  attend,
  merge,
  map_rows,
  centre,
  finish_logits,
  summarise,
  shortlist,
  rescore,
  read_memory
};
inline constexpr std::array kDispatchNames{
    "pack_input",  "project_row", "project_tile",  "heads_row", "heads_tile", "softmax", "pack_halves",
    "round_input", "integer_row", "integer_tile",  "gather",    "store_kv",   "attend",  "merge",
    "map_rows",    "centre",      "finish_logits", "summarise", "shortlist",  "rescore", "read_memory"};

// What a device has done since it was opened.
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
    DeviceTraffic added{.submissions = submissions - earlier.submissions,
                        .dispatches = dispatches,
                        .uploaded = uploaded - earlier.uploaded,
                        .downloaded = downloaded - earlier.downloaded,
                        .waiting_seconds = waiting_seconds - earlier.waiting_seconds};
    for (std::size_t kind = 0; kind < dispatches.size(); ++kind) added.dispatches[kind] -= earlier.dispatches[kind];
    return added;
  }
};

// A backend's memory on its device, as far as it is known before the device is opened.
struct DevicePool {
  std::string backend;      // as --backend names it
  std::string size_option;  // the flag that sets `limit`
  Bytes limit = 0;
  Bytes reserved = 0;      // of the pool, for staging and scratch
  Bytes driver_bytes = 0;  // of the host's memory
  bool in_host_memory = false;
  bool holds_kv = false;          // the KV pool lies in what the models leave of it
  std::uint64_t most_blocks = 0;  // that the driver lets it have, whatever their size
  Bytes card_bytes = 0;           // unless it is in the host's memory: the most that the card can give it
};

struct DeviceUsage {
  std::string name;
  std::vector<std::string> features;  // the optional ones that its shaders use
  Bytes pool_limit = 0;
  Bytes pool_used = 0;
  DeviceTraffic traffic;
};

}  // namespace quire::accel
