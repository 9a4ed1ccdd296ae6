#pragma once

#include <string_view>

#include "base/bytes.h"
#include "tasks/service_options.h"

namespace quire::tasks {

// "auto", "none" or a size.
inline KvBudget parse_kv_budget(std::string_view text) {
  if (text == "auto") return {KvBudget::Kind::automatic};
  if (text == "none") return {KvBudget::Kind::none};
  return {KvBudget::Kind::fixed, parse_bytes(text)};
}

}  // namespace quire::tasks
