#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/body/fields.h"

namespace quire::server {

// In place of a picture or a file that a tool returned. The client could not take that out of its history, so a refusal
// would end the agent's work for good. This way the model learns why it sees nothing.
inline constexpr std::string_view kUnreadableResult = "[This part of the result is left out: you can read only text.]";

// The field `name`, which is a string or an array of parts. The texts of the parts are joined by line breaks.
std::string read_text_or_parts(const Fields& owner, std::string_view name,
                               const std::function<std::string(const Fields& part)>& text_of_part);

}  // namespace quire::server
