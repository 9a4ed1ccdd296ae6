#include "server/chat/chat_request.h"

#include "server/generation.h"
#include "text/utf8.h"

namespace quire::server {
namespace {

// The layers below name a field as a chat completion does.
Error with_dialects_names(const Error& error, const ChatRequest& chat) {
  const bool is_of_schema = error.param() == "response_format";
  if (!is_of_schema && error.param() != "messages") return error;
  const std::string message = text::replace_all(error.what(), "response_format", chat.schema_field);
  return {error.fault(), message, is_of_schema ? chat.schema_field : chat.messages_field, error.code()};
}

}  // namespace

const runtime::TextModel& read_text_model(Call& call, const Fields& fields) {
  const runtime::TextModel& model = call.model<runtime::TextModel>(fields.text("model").value_or(""));
  call.set_model(model);
  return model;
}

text::PromptOptions read_template_options(const Fields& fields) {
  text::PromptOptions options;
  if (const auto variables = fields.object("chat_template_kwargs")) options.variables = &variables->json();
  options.add_generation_prompt = fields.boolean("add_generation_prompt");
  options.continue_final_message = fields.boolean("continue_final_message");
  return options;
}

std::optional<std::string> read_effort(const Fields& fields, std::string_view name) {
  std::optional<std::string> effort = fields.text(name);
  const std::string problem = effort ? text::reasoning_effort_problem(*effort) : "";
  if (!problem.empty()) fields.refuse(name, problem);
  return effort;
}

std::string verbosity_instructions(const Fields& fields) {
  const std::string verbosity = fields.text("verbosity").value_or("medium");
  if (verbosity == "low") return "Keep your answers brief.";
  if (verbosity == "high") return "Give detailed answers.";
  if (verbosity != "medium") fields.refuse("verbosity", "must be low, medium or high");
  return {};
}

const Json& any_object_schema() {
  static const Json kAnyObject{{"type", "object"}};
  return kAnyObject;
}

runtime::ChatPrompt write_chat_prompt(Call& call, const runtime::TextModel& model, const ChatRequest& chat) {
  // Either may compile a schema.
  if (chat.reply_schema != nullptr || !chat.tools.tools.empty()) call.reserve(kGrammarBytes);
  return rewrite_chat_prompt(call, model, chat);
}

runtime::ChatPrompt rewrite_chat_prompt(Call& call, const runtime::TextModel& model, const ChatRequest& chat) {
  runtime::ChatOptions options{.reply_schema = chat.reply_schema,
                               .default_system_prompt = model.defaults.system_prompt,
                               .instructions = chat.instructions,
                               .prompt = chat.prompt,
                               .context = model.context,
                               .reserve = call.reserver(),
                               .tenant = call.tenant()};
  chat.tools.apply_to(options);
  try {
    return model.format.chat(chat.messages, options);
  } catch (const Error& error) {
    throw with_dialects_names(error, chat);
  }
}

void use_chat_prompt(runtime::ChatPrompt prompt, const Fields& fields, const runtime::TextModel& model,
                     tasks::GenerationRequest& request) {
  if (prompt.temperature && fields.find("temperature") == nullptr && !model.defaults.temperature) {
    request.sampling.temperature = *prompt.temperature;
  }
  request.set_chat(std::move(prompt));
}

Bytes call_parser_bytes(std::size_t tools) {
  constexpr Bytes kPerTool = 128;
  return tools * kPerTool;
}

}  // namespace quire::server
