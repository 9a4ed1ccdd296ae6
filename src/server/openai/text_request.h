#pragma once

#include <span>
#include <string>

#include "runtime/text/text_model.h"
#include "server/body/fields.h"
#include "server/chat/chat_request.h"
#include "server/chat/sampling_fields.h"
#include "server/generation.h"
#include "server/http/call.h"
#include "tasks/generate/generation.h"

// The fields that chat, completions and tokenize share.
namespace quire::server {

struct ReplyOptions {
  bool stream = false;
  bool include_usage = false;
  bool return_token_ids = false;
};

// All but the prompts, the schema, the token limit and the log-probabilities, which each route has its own way with.
tasks::GenerationRequest read_generation(const Fields& fields, const runtime::TextModel& model);
ReplyOptions read_reply_options(const Fields& fields);
// Null for plain text.
const Json* read_reply_schema(const Fields& fields);

runtime::ChatPrompt read_chat_prompt(Call& call, const Fields& fields, const runtime::TextModel& model);

// The memory that it takes to decode the tokens and to write the text as JSON.
Bytes decoding_bytes(const runtime::ServedModel& model, std::span<const Token> tokens);
std::string json_array(std::span<const Token> tokens);

}  // namespace quire::server
