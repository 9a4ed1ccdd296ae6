#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace quire::cli {

// The name that was most likely meant by a mistyped or shortened one.
std::optional<std::string> nearest_name(std::string_view typed, const std::set<std::string>& names);

}  // namespace quire::cli
