#pragma once

#include <vector>

#include "server/body/fields.h"
#include "text/chat/message.h"

// The `messages` and `tools` of a chat completion.
namespace quire::server {

std::vector<text::Message> read_messages(const Fields& request);
std::vector<text::Tool> read_tools(const Fields& request);

}  // namespace quire::server
