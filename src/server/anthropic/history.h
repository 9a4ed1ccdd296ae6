#pragma once

#include <vector>

#include "server/body/fields.h"
#include "text/chat/message.h"

namespace quire::server::anthropic {

// The request's `system` and `messages`. Neighbours of one role are one turn.
std::vector<text::Message> read_history(const Fields& request);

}  // namespace quire::server::anthropic
