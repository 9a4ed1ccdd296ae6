#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>

// Chat templates refuse some histories, and leave out parts of others. These functions rewrite a Conversation's
// messages into forms that more templates take, and keep every word of them.
namespace quire::text {

// Earlier calls become JSON in the assistant's text, and their results become the user's turns.
void spell_out_calls(nlohmann::ordered_json& messages);

// Gives the text for an array of {"name": ..., "arguments": ...}.
using CallWriter = std::string (*)(const nlohmann::ordered_json& functions);

// Earlier calls follow the assistant's text, as the model would have written them. Their results stay as they are.
void put_calls_in_content(nlohmann::ordered_json& messages, CallWriter write);

// Gives the prompt for these messages and tools (or null), or throws an Error.
using HistoryRenderer = std::function<std::string(nlohmann::ordered_json messages, nlohmann::ordered_json tools)>;

// Makes only those changes without which the template would fail, or would leave out the tools, a message's text or a
// call. An Error if no form will do.
void fit_history(nlohmann::ordered_json& messages, const nlohmann::ordered_json& tools, const HistoryRenderer& render);

}  // namespace quire::text
