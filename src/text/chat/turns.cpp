#include "text/chat/turns.h"

#include <algorithm>
#include <iterator>

namespace quire::text {

void append_part(std::string& text, std::string_view part, std::string_view separator) {
  if (!text.empty() && !part.empty()) text += separator;
  text += part;
}

void add_to_turn(std::vector<Message>& messages, Message message) {
  if (messages.empty() || messages.back().role != message.role || message.role == Role::tool) {
    messages.push_back(std::move(message));
    return;
  }
  Message& turn = messages.back();
  append_part(turn.content, message.content);
  append_part(turn.reasoning, message.reasoning);
  std::ranges::move(message.tool_calls, std::back_inserter(turn.tool_calls));
}

}  // namespace quire::text
