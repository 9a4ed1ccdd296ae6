#include "server/openai/text_request.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "server/chat/tools.h"
#include "server/limits.h"
#include "server/openai/messages.h"

namespace quire::server {
namespace {

// Fields of OpenAI's API and of other servers that would change the answer.
constexpr const char* kUseResponseFormat = "use 'response_format'";
constexpr UnsupportedField kUnsupported[] = {
    {"functions", "use 'tools'"},
    {"function_call", "use 'tool_choice'"},
    {"audio", "use /v1/audio/speech or /v1/realtime"},
    {"guided_json", kUseResponseFormat},
    {"guided_regex", kUseResponseFormat},
    {"guided_choice", kUseResponseFormat},
    {"guided_grammar", kUseResponseFormat},
    {"structured_outputs", kUseResponseFormat},
    {"grammar", kUseResponseFormat},
    {"json_schema", kUseResponseFormat},
    {"allowed_token_ids", "use 'logit_bias'"},
    {"bad_words", "use 'logit_bias'"},
    {"prompt_logprobs", "use 'echo' and 'logprobs' on /v1/completions"},
    {"truncate_prompt_tokens", "a prompt is never cut"},
    {"chat_template"},
    {"moderation", "quire has no moderation model"},
    {"include_stop_str_in_output"},
    {"use_beam_search"},
    {"min_tokens"},
    {"mirostat"},
    {"typical_p", nullptr, 1},
};

void refuse_unsupported_in_completion(const Fields& fields) {
  refuse_unsupported(fields, kUnsupported);
  if (fields.find("web_search_options") != nullptr) fields.refuse("web_search_options", "is not supported");
  if (!fields.boolean("skip_special_tokens").value_or(true)) {
    fields.refuse("skip_special_tokens", "cannot be false: use 'return_token_ids' and /detokenize");
  }
  if (const Json* modalities = fields.find("modalities")) {
    if (!std::ranges::all_of(*modalities, [](const Json& kind) { return kind == "text"; })) {
      fields.refuse("modalities", "may hold only \"text\": use /v1/audio/speech or /v1/realtime for audio");
    }
  }
}

std::optional<std::string> read_reasoning_effort(const Fields& fields) {
  // The second is the spelling of OpenAI's Responses API, which gateways also take in a chat.
  const bool is_nested = fields.find("reasoning_effort") == nullptr && fields.find("reasoning") != nullptr &&
                         fields.find("reasoning")->is_object();
  return is_nested ? read_effort(fields.required_object("reasoning"), "effort")
                   : read_effort(fields, "reasoning_effort");
}

void read_tool_choice(const Fields& fields, tasks::ToolOffer& offer) {
  const Json* choice = fields.find("tool_choice");
  if (choice == nullptr) return;
  const auto allow = [&](const Fields& tool) {
    offer.allowed.push_back(tool.required_object("function").required_text("name"));
  };
  const auto type = choice->is_object() ? fields.required_object("tool_choice").text("type") : std::nullopt;
  if (const auto named = tool_choice_named(*choice)) {
    offer.choice = *named;
  } else if (type == "function") {
    offer.choice = runtime::ToolChoice::required;
    allow(fields.required_object("tool_choice"));
  } else if (type == "allowed_tools") {
    const Fields allowed = fields.required_object("tool_choice").required_object("allowed_tools");
    const std::string mode = allowed.required_text("mode");
    if (mode != "auto" && mode != "required") allowed.refuse("mode", "must be auto or required");
    if (mode == "required") offer.choice = runtime::ToolChoice::required;
    std::ranges::for_each(allowed.objects("tools"), allow);
    if (offer.allowed.empty()) allowed.refuse("tools", "must name a tool");
  } else {
    fields.refuse("tool_choice",
                  R"(must be "none", "auto", "required" or an object of type function or allowed_tools)");
  }
}

}  // namespace

tasks::GenerationRequest read_generation(const Fields& fields, const runtime::TextModel& model) {
  refuse_unsupported_in_completion(fields);
  tasks::GenerationRequest request = read_sampling(fields, model);
  request.samples = fields.integer("n", 1, kMaxSamples).value_or(1);
  if (const auto best_of = fields.integer("best_of", 1, kMaxSamples); best_of > request.samples) {
    fields.refuse("best_of", "is not supported above 'n': ask for more choices with 'logprobs', and pick one");
  }
  return request;
}

ReplyOptions read_reply_options(const Fields& fields) {
  ReplyOptions options;
  options.stream = fields.boolean("stream").value_or(false);
  if (const auto stream = fields.object("stream_options")) {
    options.include_usage = stream->boolean("include_usage").value_or(false);
  }
  options.return_token_ids = fields.boolean("return_token_ids").value_or(false);
  return options;
}

const Json* read_reply_schema(const Fields& fields) {
  const std::optional<Fields> format = fields.object("response_format");
  const std::string type = format ? format->required_text("type") : "text";
  if (!format || type == "text") return nullptr;
  if (type != "json_object" && type != "json_schema")
    format->refuse("type", "must be text, json_object or json_schema");
  // llama.cpp's clients put the schema beside the type.
  if (const Json* schema = format->find("schema")) return schema;
  if (type == "json_object") return &any_object_schema();
  const Fields wrapper = format->required_object("json_schema");
  if (const Json* schema = wrapper.find("schema")) return schema;
  for (const char* keyword : {"type", "properties", "$ref", "anyOf", "oneOf", "allOf", "items", "enum"}) {
    if (wrapper.find(keyword)) wrapper.refuse("schema", fmt::format("is missing: '{}' belongs inside it", keyword));
  }
  return &any_object_schema();
}

runtime::ChatPrompt read_chat_prompt(Call& call, const Fields& fields, const runtime::TextModel& model) {
  ChatRequest chat;
  read_tool_choice(fields, chat.tools);
  chat.reply_schema = read_reply_schema(fields);
  chat.tools.parallel = fields.boolean("parallel_tool_calls").value_or(true);
  chat.instructions = verbosity_instructions(fields);
  chat.prompt = read_template_options(fields);
  chat.prompt.reasoning_effort = read_reasoning_effort(fields);
  chat.messages = read_messages(fields);
  chat.tools.tools = read_tools(fields);
  return write_chat_prompt(call, model, chat);
}

Bytes decoding_bytes(const runtime::ServedModel& model, std::span<const Token> tokens) {
  constexpr Bytes kCopies = 16;  // of each byte: a few strings, and up to six for an escape
  Bytes bytes = 0;
  for (const Token token : tokens) bytes += std::max<Bytes>(model.tokenizer.bytes_of(token).size(), 4);
  return kCopies * bytes;
}

std::string json_array(std::span<const Token> tokens) { return fmt::format("[{}]", fmt::join(tokens, ",")); }

}  // namespace quire::server
