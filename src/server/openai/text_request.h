#pragma once

#include <span>
#include <string>
#include <string_view>

#include "runtime/text/text_model.h"
#include "server/body/fields.h"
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

// Finds the request's model, and names it for the log.
const runtime::TextModel& read_text_model(Call& call, const Fields& fields);

// All but the prompts, the schema, the token limit and the log-probabilities, which each route has its own way with.
tasks::GenerationRequest read_generation(const Fields& fields, const runtime::TextModel& model);
ReplyOptions read_reply_options(const Fields& fields);
// Empty when it is not given. The ways to say "no limit", 0 among them unless `takes_zero`, give more than any context.
std::optional<int> read_token_limit(const Fields& fields, bool takes_zero);
// Null for plain text.
const Json* read_reply_schema(const Fields& fields);

runtime::ChatPrompt read_chat_prompt(Call& call, const Fields& fields, const runtime::TextModel& model);

// `ids` is the field `name`, or a part of it.
Tokens read_token_ids(const Fields& fields, std::string_view name, const Json& ids, const runtime::ServedModel& model);

// The memory that it takes to decode the tokens and to write the text as JSON.
Bytes decoding_bytes(const runtime::ServedModel& model, std::span<const Token> tokens);
std::string json_array(std::span<const Token> tokens);

}  // namespace quire::server
