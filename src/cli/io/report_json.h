#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace quire::cli {

// In the commands' JSON reports, what is unknown is null.
template <typename Value>
nlohmann::ordered_json or_null(const std::optional<Value>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

}  // namespace quire::cli
