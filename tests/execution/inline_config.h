#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/json_file.h"
#include "execution/config.h"

namespace quire::execution {

inline Config inline_config(std::string_view text) { return {parse_json_object(text, "config.json"), "config.json"}; }

}  // namespace quire::execution
