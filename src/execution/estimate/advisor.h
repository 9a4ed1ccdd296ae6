#pragma once

#include <optional>
#include <string>

#include "execution/estimate/estimate.h"

namespace quire::execution {

struct Advice {
  KvMode mode;
  std::string reason;
};

// `room` is the memory left for this model's K/V, if that is known. The workload's own KV mode is not read.
Advice advise_kv_mode(const KvGeometry& geometry, const Workload& workload, std::optional<Bytes> room,
                      bool only_floats = false);

}  // namespace quire::execution
