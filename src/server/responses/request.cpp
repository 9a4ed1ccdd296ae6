#include "server/responses/request.h"

#include <algorithm>

#include "server/chat/block_writer.h"
#include "server/chat/chat_request.h"
#include "server/chat/sampling_fields.h"
#include "server/responses/response_writer.h"

namespace quire::server::responses {
namespace {

// The room that `truncation` leaves for a reply that has no cap.
constexpr int kRoomForReply = 512;

constexpr UnsupportedField kRefusedFields[] = {
    {"background", "wait for the reply, or stream it"},
    {"conversation", "use 'previous_response_id'"},
    {"prompt", "this server stores no prompts, so use 'instructions'"},
    {"moderation", "quire has no moderation model"},
    {"messages", "use 'input'"},
    {"response_format", "use 'text.format'"},
};

// All that `include` can add belongs to things that no reply has, but for one.
void refuse_logprobs(const Fields& request) {
  const Json* include = request.find("include");
  if (include == nullptr || std::count(include->begin(), include->end(), "message.output_text.logprobs") == 0) return;
  request.refuse("include", "cannot hold message.output_text.logprobs: use 'logprobs' on /v1/chat/completions");
}

const Json* read_text_schema(const Fields& text) {
  const std::optional<Fields> format = text.object("format");
  const std::string type = format ? format->required_text("type") : "text";
  if (!format || type == "text") return nullptr;
  if (type == "json_object") return &any_object_schema();
  if (type != "json_schema") format->refuse("type", "must be text, json_object or json_schema");
  return &format->required("schema");
}

// All but the messages.
ChatRequest read_chat_settings(const Fields& request, tasks::ToolOffer offer) {
  ChatRequest chat{.tools = std::move(offer), .messages_field = "input", .schema_field = "text.format"};
  if (const auto text = request.object("text")) {
    chat.reply_schema = read_text_schema(*text);
    chat.instructions = verbosity_instructions(*text);
  }
  chat.prompt = read_template_options(request);
  // In this API the assistant's last message is over.
  if (!chat.prompt.continue_final_message) chat.prompt.continue_final_message = false;
  if (const auto reasoning = request.object("reasoning"))
    chat.prompt.reasoning_effort = read_effort(*reasoning, "effort");
  return chat;
}

bool truncates(const Fields& request) {
  const std::string truncation = request.text("truncation").value_or("disabled");
  if (truncation != "auto" && truncation != "disabled") request.refuse("truncation", "must be auto or disabled");
  return truncation == "auto";
}

// Of the items before `start`, only the system's are kept.
std::vector<text::Message> messages_from(const Fields& request, std::span<const HistoryItem> history,
                                         std::size_t start) {
  std::vector<text::Message> messages;
  std::string instructions = request.text("instructions").value_or("");
  if (!instructions.empty()) messages.push_back({text::Role::system, std::move(instructions)});
  for (const HistoryItem& item : history.first(start)) {
    if (item.kind == HistoryItem::Kind::system) messages.push_back({text::Role::system, item.text});
  }
  add_messages(history.subspan(start), messages);
  if (messages.empty()) request.refuse("input", "must not be empty");
  return messages;
}

// With `truncation`, the longest recent part of the history that starts with the user and leaves room for the reply.
runtime::ChatPrompt write_prompt(Call& call, const Fields& request, const runtime::TextModel& model,
                                 std::span<const HistoryItem> history, tasks::ToolOffer offer) {
  ChatRequest chat = read_chat_settings(request, std::move(offer));
  chat.messages = messages_from(request, history, 0);
  runtime::ChatPrompt whole = write_chat_prompt(call, model, chat);
  if (!truncates(request)) return whole;
  const int longest = call.engine_request().longest_sequence(model.index);
  const int room =
      longest - std::min(read_token_limit(request, /*takes_zero=*/false).value_or(kRoomForReply), longest / 2);
  std::vector<std::size_t> starts;
  for (std::size_t at = 1; at < history.size(); ++at) {
    if (history[at].kind == HistoryItem::Kind::user) starts.push_back(at);
  }
  if (std::ssize(whole.tokens) <= room || starts.empty()) return whole;
  const auto prompt_from = [&](std::size_t start) {
    chat.messages = messages_from(request, history, start);
    return rewrite_chat_prompt(call, model, chat);
  };
  const auto is_too_long = [&](std::size_t start) { return std::ssize(prompt_from(start).tokens) > room; };
  return prompt_from(*std::partition_point(starts.begin(), starts.end() - 1, is_too_long));
}

bool asks_for_summary(const Fields& request) {
  const std::optional<Fields> reasoning = request.object("reasoning");
  return reasoning &&
         reasoning->text("summary").value_or(reasoning->text("generate_summary").value_or("none")) != "none";
}

// The float's shortest spelling, so that 0.7 does not come back as 0.699999988.
Json as_written(float value) { return Json::parse(fmt::format("{}", value)); }

Json or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

// What a response repeats of its request.
std::string describe_settings(const Fields& request, const runtime::TextModel& model,
                              const tasks::GenerationRequest& generation, Json tools) {
  Json settings{{"model", model.name},
                {"instructions", or_null(request.text("instructions"))},
                {"previous_response_id", or_null(request.text("previous_response_id"))},
                {"max_output_tokens", generation.max_tokens ? Json(*generation.max_tokens) : Json()},
                {"temperature", as_written(generation.sampling.temperature)},
                {"top_p", as_written(generation.sampling.top_p)},
                {"truncation", truncates(request) ? "auto" : "disabled"},
                {"parallel_tool_calls", request.boolean("parallel_tool_calls").value_or(true)},
                {"tool_choice", request.find("tool_choice") != nullptr ? request.required("tool_choice") : "auto"},
                {"tools", std::move(tools)}};
  for (const char* name : {"metadata", "reasoning", "text"}) {
    const std::optional<Fields> given = request.object(name);
    settings[name] = given ? given->json() : Json::object();
  }
  // What is taken leniently must come back as the SDK's types have it.
  Json& format = settings["text"]["format"];
  if (format.is_null()) format["type"] = "text";
  if (format.contains("schema") && format["name"].is_null()) format["name"] = "response";
  if (!asks_for_summary(request)) {
    for (const char* name : {"summary", "generate_summary"}) settings["reasoning"].erase(name);
  }
  for (const Json& value : settings["metadata"]) {
    if (!value.is_string()) request.refuse("metadata", "may hold only strings");
  }
  return members_of(settings);
}

}  // namespace

Prepared prepare_response(Call& call, ResponseStore& store) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::TextModel& model = read_text_model(call, fields);
  refuse_unsupported(fields, kRefusedFields);
  refuse_logprobs(fields);
  tasks::GenerationRequest request = read_sampling(fields, model);
  request.max_tokens = read_token_limit(fields, /*takes_zero=*/false);
  Toolset toolset = read_toolset(fields);
  ResponseInput input = read_input(call, fields, store);
  use_chat_prompt(write_prompt(call, fields, model, input.history, std::move(toolset.offer)), fields, model, request);

  ResponseForm form{.streams = fields.boolean("stream").value_or(false),
                    .reasons_in_summary = asks_for_summary(fields),
                    .settings = describe_settings(fields, model, request, std::move(toolset.listed)),
                    .client_tools = std::move(toolset.client_tools)};
  if (fields.boolean("store").value_or(true)) {
    form.store = &store;
    form.input = std::move(input);
  }
  return prepare_generation(call, model, std::move(request), response_reply(std::move(form)));
}

Prepared prepare_input_tokens(Call& call, const ResponseStore& store) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::TextModel& model = read_text_model(call, fields);
  refuse_unsupported(fields, kRefusedFields);
  const ResponseInput input = read_input(call, fields, store);
  const std::size_t count = write_prompt(call, fields, model, input.history, read_toolset(fields).offer).tokens.size();
  return json_answer(fmt::format(R"({{"object":"response.input_tokens","input_tokens":{}}})", count));
}

}  // namespace quire::server::responses
