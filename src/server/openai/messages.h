#pragma once

#include <vector>

#include "server/body/json.h"
#include "text/chat/message.h"

// The `messages` and `tools` of a chat completion. Errors name the field at fault.
namespace quire::server {

std::vector<text::Message> read_messages(const Json& messages);
// `tools` may be null.
std::vector<text::Tool> read_tools(const Json* tools);

}  // namespace quire::server
