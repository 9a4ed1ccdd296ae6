#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// One step of a normalizer or a decoder.
using Rewrite = std::function<std::string(std::string)>;

// The text after each step in turn. Throws if they make it many times as long.
std::string rewrite(std::string_view text, const std::vector<Rewrite>& steps);

Rewrite replacing(std::string old_part, std::string new_part);
// From a step of the type Replace.
Rewrite replace_step(const nlohmann::json& step);

}  // namespace quire::text
