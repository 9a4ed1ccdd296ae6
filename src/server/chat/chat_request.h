#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/text/text_model.h"
#include "server/body/fields.h"
#include "server/http/call.h"
#include "tasks/generate/generation.h"
#include "tasks/generate/tool_offer.h"

// From a chat in no dialect's terms to its prompt.
namespace quire::server {

struct ChatRequest {
  std::vector<text::Message> messages;
  tasks::ToolOffer tools;
  const Json* reply_schema = nullptr;  // null for plain text
  std::string instructions;            // to add to the system message
  text::PromptOptions prompt;
  // The dialect's names for two of these, which errors use.
  const char* messages_field = "messages";
  const char* schema_field = "response_format";
};

// Finds the request's model, and names it for the log.
const runtime::TextModel& read_text_model(Call& call, const Fields& fields);

// The extensions that every dialect takes. The result refers to the request's JSON.
text::PromptOptions read_template_options(const Fields& fields);
std::optional<std::string> read_effort(const Fields& fields, std::string_view name);
// No open model has a switch for `verbosity`, so it is put in words.
std::string verbosity_instructions(const Fields& fields);
const Json& any_object_schema();

runtime::ChatPrompt write_chat_prompt(Call& call, const runtime::TextModel& model, const ChatRequest& chat);
// For a chat that was written before with other messages, and whose grammar so has its memory already.
runtime::ChatPrompt rewrite_chat_prompt(Call& call, const runtime::TextModel& model, const ChatRequest& chat);

// Makes `prompt` the request's, with its temperature unless the client or the model's table has set one.
void use_chat_prompt(runtime::ChatPrompt prompt, const Fields& fields, const runtime::TextModel& model,
                     tasks::GenerationRequest& request);

// What one copy of the parser of tool calls takes, with the tools' names.
Bytes call_parser_bytes(std::size_t tools);

}  // namespace quire::server
