#include "server/openai/messages.h"

#include <utility>

#include "server/chat/content.h"
#include "server/chat/tools.h"
#include "server/http/http.h"

namespace quire::server {
namespace {

// A part has its text in the field that is named like its type.
std::string text_of_content_part(const Fields& part) {
  const std::string type = part.required_text("type");
  if (type == "text" || type == "refusal") return part.required_text(type);
  part.refuse("type", fmt::format("is {}, but the model reads only text", excerpt(type, 64)));
}

// Of a tool, or of a call.
Fields function_in(const Fields& entry) {
  if (entry.text("type").value_or("function") != "function") entry.refuse("type", "must be \"function\"");
  return entry.required_object("function");
}

Json read_arguments(const Fields& function) {
  const Json* arguments = function.find("arguments");
  if (arguments == nullptr) return Json::object();
  if (arguments->is_string()) return parse_arguments(arguments->get_ref<const std::string&>());
  return function.required_object("arguments").json();
}

text::ToolCall read_call(const Fields& call) {
  const Fields function = function_in(call);
  return {.id = call.text("id"), .name = function.required_text("name"), .arguments = read_arguments(function)};
}

// Clients know it by one of several names.
std::string read_earlier_reasoning(const Fields& message) {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    std::string reasoning = message.text(key).value_or("");
    if (!reasoning.empty()) return reasoning;
  }
  return {};
}

text::Role read_role(const Fields& message) {
  const std::string role = message.required_text("role");
  if (role == "developer") return text::Role::system;
  if (role == "function") return text::Role::tool;
  const std::optional<text::Role> known = text::role_named(role);
  if (!known) message.refuse("role", "must be system, developer, user, assistant or tool");
  return *known;
}

text::Message read_message(const Fields& message) {
  const std::string given_role = message.required_text("role");
  text::Message result{.role = read_role(message)};
  const bool needs_content = given_role != "assistant" && given_role != "function";
  if (message.find("content") != nullptr || needs_content) {
    result.content = read_text_or_parts(message, "content", text_of_content_part);
  } else {
    result.content = message.text("refusal").value_or("");
  }
  if (given_role == "tool") result.tool_call_id = message.required_text("tool_call_id");
  result.name = message.text("name");
  if (result.role != text::Role::assistant) return result;

  if (message.find("audio") != nullptr) message.refuse("audio", "is not supported: the model reads only text");
  result.reasoning = read_earlier_reasoning(message);
  if (message.find("tool_calls") == nullptr && message.find("function_call") != nullptr)
    message.refuse("function_call", "is not supported: use tool_calls");
  for (const Fields& call : message.objects("tool_calls")) result.tool_calls.push_back(read_call(call));
  return result;
}

// Unlike read_function(), it keeps the client's order of keys, as transformers would for the same request.
text::Tool read_tool(const Fields& function) {
  function.required_text("name");
  text::Tool result{.function = Json::object()};
  for (auto entry = function.json().begin(); entry != function.json().end(); ++entry) {
    const std::string& key = entry.key();
    if (entry->is_null()) continue;
    if (key == "name" || key == "description") result.function[key] = function.required_text(key);
    if (key == "parameters") result.function[key] = function.required_object(key).json();
    if (key == "strict" || key == "return") result.function[key] = *entry;
  }
  return result;
}

}  // namespace

std::vector<text::Message> read_messages(const Fields& request) {
  std::vector<text::Message> messages;
  messages.reserve(request.required("messages").size());
  for (const Fields& message : request.objects("messages")) messages.push_back(read_message(message));
  return messages;
}

std::vector<text::Tool> read_tools(const Fields& request) {
  tasks::ToolOffer offer;
  for (const Fields& tool : request.objects("tools")) {
    const Fields function = function_in(tool);
    add_tool(offer, read_tool(function), function);
  }
  return std::move(offer.tools);
}

}  // namespace quire::server
