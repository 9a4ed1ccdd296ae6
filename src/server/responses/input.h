#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/body/fields.h"
#include "server/http/call.h"
#include "server/responses/store.h"
#include "text/chat/message.h"

namespace quire::server::responses {

struct ResponseInput {
  std::vector<HistoryItem> history;
  std::vector<std::string> referenced;  // the ids of the stored items that it named
};

// The conversation of `previous_response_id`, and then `input`.
ResponseInput read_input(Call& call, const Fields& request, const ResponseStore& store);

// The assistant's neighbouring items are one turn.
void add_messages(std::span<const HistoryItem> history, std::vector<text::Message>& messages);

// Why the store may have nothing under an id.
std::string not_stored_reason(std::string_view id);

}  // namespace quire::server::responses
