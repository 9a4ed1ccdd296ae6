#pragma once

#include <string_view>

#include "base/bytes.h"
#include "runtime/service_options.h"

namespace quire::runtime {

// "auto", "none" or a size.
inline KvBudget parse_kv_budget(std::string_view text) {
  if (text == "auto") return {KvBudget::Kind::automatic};
  if (text == "none") return {KvBudget::Kind::none};
  return {KvBudget::Kind::fixed, parse_bytes(text)};
}

}  // namespace quire::runtime
