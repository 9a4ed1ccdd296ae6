#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/message.h"

// Some APIs list a turn's reasoning, text and calls one by one, and templates want them in one message.
namespace quire::text {

// Puts `separator` between the two only if neither is empty.
void append_part(std::string& text, std::string_view part, std::string_view separator = "\n");

// Adds `message` to the last of `messages` if that has the same role. Each result of a tool stays a message of its own.
void add_to_turn(std::vector<Message>& messages, Message message);

}  // namespace quire::text
