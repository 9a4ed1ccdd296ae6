#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/exchange.h"
#include "server/fields.h"
#include "tasks/generation.h"
#include "tasks/text_format.h"

// The fields that chat, completions and tokenize share.
namespace quire::server {

// A full cache of masks, which a running request keeps alive after the model has let its schema go.
inline constexpr Bytes kGrammarBytes = 2 * kMiB;

struct ReplyOptions {
  bool stream = false;
  bool include_usage = false;
  bool return_token_ids = false;
};

// Finds the request's model, and names it to the exchange.
const tasks::ServedModel& read_text_model(Exchange& exchange, const Fields& fields);

// All but the prompts, the token limit and the log-probabilities, which each route spells in its own way.
tasks::GenerationRequest read_generation(Exchange& exchange, const Fields& fields, const tasks::ServedModel& model);
ReplyOptions read_reply_options(const Fields& fields);
std::optional<int> read_token_limit(const Fields& fields, int least);

tasks::ChatPrompt read_chat_prompt(Exchange& exchange, const Fields& fields, const tasks::ServedModel& model);

// `ids` is the field `name`, or a part of it.
Tokens read_token_ids(const Fields& fields, std::string_view name, const Json& ids, const tasks::ServedModel& model);

// The memory that it takes to decode the tokens and to write the text as JSON.
Bytes decoding_bytes(const tasks::ServedModel& model, std::span<const Token> tokens);
std::string json_array(std::span<const Token> tokens);

}  // namespace quire::server
