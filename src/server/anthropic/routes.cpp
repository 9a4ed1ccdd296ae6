#include "server/anthropic/routes.h"

#include <limits>

#include "server/anthropic/dialect.h"
#include "server/anthropic/history.h"
#include "server/anthropic/message_writer.h"
#include "server/chat/chat_request.h"
#include "server/chat/sampling_fields.h"
#include "server/chat/tools.h"

namespace quire::server::anthropic {
namespace {

constexpr UnsupportedField kRefusedFields[] = {
    {"thread", "send the whole conversation in 'messages'"},
    {"compaction", "ask the model for a summary"},
    {"response_format", "use 'output_config.format'"},
};

void read_choice(const Fields& choice, tasks::ToolOffer& offer) {
  const std::string type = choice.required_text("type");
  if (type == "any" || type == "tool") {
    offer.choice = runtime::ToolChoice::required;
  } else if (type == "none") {
    offer.choice = runtime::ToolChoice::none;
  } else if (type != "auto") {
    choice.refuse("type", "must be auto, any, tool or none");
  }
  if (type == "tool") offer.allowed.push_back(choice.required_text("name"));
  offer.parallel = !choice.boolean("disable_parallel_tool_use").value_or(false);
}

tasks::ToolOffer read_offer(const Fields& request) {
  tasks::ToolOffer offer;
  for (const Fields& tool : request.objects("tools")) {
    // Any other type is a tool that Anthropic runs, or whose schema only its models know.
    if (tool.text("type").value_or("custom") == "custom") add_tool(offer, read_function(tool, "input_schema"), tool);
  }
  if (const auto choice = request.object("tool_choice")) read_choice(*choice, offer);
  check_tool_choice(offer, request);
  return offer;
}

ThinkingDisplay read_thinking_display(const Fields& request) {
  const std::optional<Fields> thinking = request.object("thinking");
  if (!thinking) return ThinkingDisplay::dropped;
  const std::string type = thinking->required_text("type");
  if (type == "disabled" || type == "between_tools") return ThinkingDisplay::dropped;
  if (type != "enabled" && type != "adaptive") {
    thinking->refuse("type", "must be enabled, adaptive, between_tools or disabled");
  }
  return thinking->text("display") == "omitted" ? ThinkingDisplay::omitted : ThinkingDisplay::shown;
}

// No template takes a count of tokens, so a budget becomes a level.
std::string read_thinking_effort(const Fields& request) {
  constexpr int kMediumBudget = 4096;
  constexpr int kHighBudget = 16384;
  const std::optional<Fields> output = request.object("output_config");
  const std::optional<std::string> effort = output ? read_effort(*output, "effort") : std::nullopt;
  if (read_thinking_display(request) == ThinkingDisplay::dropped) return "none";
  const auto budget = request.required_object("thinking").integer("budget_tokens", 0, std::numeric_limits<int>::max());
  if (effort || !budget) return effort.value_or("medium");
  if (*budget < kMediumBudget) return "low";
  return *budget < kHighBudget ? "medium" : "high";
}

const Json* read_output_schema(const Fields& request) {
  const std::optional<Fields> output = request.object("output_config");
  std::optional<Fields> format = output ? output->object("format") : std::nullopt;
  // Its name while it was in beta.
  if (!format) format = request.object("output_format");
  if (!format) return nullptr;
  if (format->required_text("type") != "json_schema") format->refuse("type", "must be json_schema");
  return &format->required("schema");
}

ChatRequest read_chat(const Fields& request) {
  ChatRequest chat{.schema_field = "output_config.format"};
  chat.messages = read_history(request);
  chat.tools = read_offer(request);
  chat.reply_schema = read_output_schema(request);
  chat.prompt = read_template_options(request);
  chat.prompt.reasoning_effort = read_thinking_effort(request);
  return chat;
}

Prepared prepare_message(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::TextModel& model = read_text_model(call, fields);
  refuse_unsupported(fields, kRefusedFields);
  tasks::GenerationRequest request = read_sampling(fields, model, "stop_sequences");
  // Zero only fills the prefix cache.
  request.max_tokens = read_token_limit(fields, /*takes_zero=*/true);
  GenerationReply reply = message_reply({.model = model.name,
                                         .streams = fields.boolean("stream").value_or(false),
                                         .thinking = read_thinking_display(fields),
                                         .longest_sequence = call.engine_request().longest_sequence(model.index),
                                         .stop_sequences = request.stop});
  const ChatRequest chat = read_chat(fields);
  reply.other_bytes = 2 * call_parser_bytes(chat.tools.tools.size());
  for (const std::string& stop : request.stop) reply.other_bytes += stop.size();
  use_chat_prompt(write_chat_prompt(call, model, chat), fields, model, request);
  return prepare_generation(call, model, std::move(request), std::move(reply));
}

Prepared prepare_token_count(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::TextModel& model = call.model<runtime::TextModel>(fields.text("model").value_or(""));
  const std::size_t count = write_chat_prompt(call, model, read_chat(fields)).tokens.size();
  return json_answer(fmt::format(R"({{"input_tokens":{}}})", count));
}

}  // namespace
}  // namespace quire::server::anthropic

namespace quire::server {

std::vector<Route> anthropic_routes() {
  const Dialect* dialect = &anthropic::kDialect;
  return {
      {"POST", "/v1/messages", Access::api, Body::json, Queued::yes, anthropic::prepare_message, dialect},
      {"POST", "/v1/messages/count_tokens", Access::api, Body::json, Queued::no, anthropic::prepare_token_count,
       dialect},
  };
}

}  // namespace quire::server
