#include "text/chat/call_style.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "text/jinja/template.h"

namespace quire::text {
namespace {

// A JSON string or number is Python too.
std::string python_literal(const nlohmann::ordered_json& value) {
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (!value.is_structured()) return jinja::python_json(value);
  std::vector<std::string> entries;
  for (const auto& entry : value.items()) {
    const std::string item = python_literal(entry.value());
    entries.push_back(value.is_array() ? item : fmt::format("{}: {}", jinja::python_json(entry.key()), item));
  }
  const std::string joined = fmt::to_string(fmt::join(entries, ", "));
  return value.is_array() ? "[" + joined + "]" : "{" + joined + "}";
}

std::string keyword_arguments(const nlohmann::ordered_json& arguments) {
  if (arguments.is_string()) return arguments.get<std::string>();
  std::vector<std::string> keywords;
  for (const auto& entry : arguments.items()) {
    keywords.push_back(fmt::format("{}={}", entry.key(), python_literal(entry.value())));
  }
  return fmt::to_string(fmt::join(keywords, ", "));
}

std::string write_python_calls(const nlohmann::ordered_json& functions) {
  std::vector<std::string> calls;
  for (const nlohmann::ordered_json& function : functions) {
    calls.push_back(
        fmt::format("{}({})", function["name"].get<std::string>(), keyword_arguments(function["arguments"])));
  }
  return fmt::format("<|tool_call_start|>[{}]<|tool_call_end|>", fmt::join(calls, ", "));
}

std::string write_listed_calls(const nlohmann::ordered_json& functions) {
  return "<|tool_call|>" + jinja::python_json(functions);
}

}  // namespace

CallStyle call_style_of(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const auto mentions = [&](std::string_view text) { return chat_template.mentions(text); };
  if (mentions("<|channel|>final<|message|>")) {
    return {.notation = &kHarmonyNotation,
            .needs_descriptions = true,
            .end_tokens = {"<|call|>", "<|return|>"},
            .end_of_message = "<|end|>",
            .start_of_message = "<|start|>assistant"};
  }
  if (!chat_template.has_tools()) return {};
  if (mentions("<|tool_call>")) {
    return {.notation = &kFencedNotation,
            .sorts_keys = true,
            .end_tokens = {"<|tool_response>", "<turn|>"},
            .end_of_message = "<turn|>\n",
            .start_of_message = "<|turn>model\n"};
  }
  if (mentions("<tool_call>") && mentions("<parameter=")) return {.notation = &kXmlNotation};
  if (mentions("<tool_call>")) {
    // A special token leaves no text to look for.
    const bool is_hidden = tokenizer.has_special("<tool_call>");
    return {.syntax = is_hidden ? CallSyntax::bare : CallSyntax::tagged, .opener = "<tool_call>\n"};
  }
  if (mentions("[TOOL_CALLS]") && mentions("[ARGS]")) return {.notation = &kBracketNotation, .short_ids = true};
  if (mentions("[TOOL_CALLS]")) return {.opener = "[TOOL_CALLS][", .short_ids = true};
  const bool writes_calls = mentions("tool_calls");
  if (mentions("<|tool_call_start|>") || (!writes_calls && tokenizer.find("<|tool_call_start|>"))) {
    return {.notation = &kPythonNotation, .write_calls = writes_calls ? nullptr : write_python_calls};
  }
  if (mentions("<|tool_call|>") && !writes_calls)
    return {.opener = "<|tool_call|>[", .write_calls = write_listed_calls};
  return {.arguments_key = mentions(R"("parameters": )") ? "parameters" : "arguments"};
}

}  // namespace quire::text
