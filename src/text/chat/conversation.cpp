#include "text/chat/conversation.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "base/error.h"
#include "text/chat/history.h"
#include "text/chat/tool_prompt.h"
#include "text/grammar/schema/embedded.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

using Json = Conversation::Json;

Json template_form_of(const ToolCall& call) {
  Json result = Json::object();
  if (call.id) result["id"] = *call.id;
  result["type"] = "function";
  result["function"]["name"] = call.name;
  result["function"]["arguments"] = call.arguments;
  return result;
}

Json template_form_of(const Message& message) {
  Json result{{"role", name_of(message.role)}, {"content", message.content}};
  if (message.tool_call_id) result["tool_call_id"] = *message.tool_call_id;
  if (message.name) result["name"] = *message.name;
  // Templates know it by either name.
  if (!message.reasoning.empty()) {
    result["reasoning_content"] = message.reasoning;
    result["thinking"] = message.reasoning;
  }
  for (const ToolCall& call : message.tool_calls) result["tool_calls"].push_back(template_form_of(call));
  return result;
}

bool is_strict(const Json& tool) { return tool["function"].value("strict", Json()) == true; }

// As Jinja's dictsort, which ignores case.
bool is_sorted_before(const std::string& left, const std::string& right) {
  const auto lower = [](unsigned char byte) { return std::tolower(byte); };
  return std::ranges::lexicographical_compare(left, right, {}, lower, lower);
}

void sort_properties(Json& schema) {
  if (!schema.is_structured()) return;
  for (Json& part : schema) sort_properties(part);
  const auto properties = schema.find("properties");
  if (properties == schema.end() || !properties->is_object()) return;
  auto& entries = properties->get_ref<Json::object_t&>();
  std::vector<std::pair<std::string, Json>> sorted;
  sorted.reserve(entries.size());
  for (auto& [key, value] : entries) sorted.emplace_back(key, std::move(value));
  std::ranges::stable_sort(sorted, is_sorted_before, &std::pair<std::string, Json>::first);
  entries.clear();
  for (auto& [key, value] : sorted) entries.emplace_back(std::move(key), std::move(value));
}

}  // namespace

Conversation::Conversation(std::span<const Message> messages, std::span<const Tool> tools) {
  if (messages.empty()) throw Error(Fault::invalid, "'messages' must not be empty", "messages");
  for (const Message& message : messages) messages_.push_back(template_form_of(message));
  for (const Tool& tool : tools) tools_.push_back({{"type", "function"}, {"function", tool.function}});
}

std::vector<std::string> Conversation::tool_names() const {
  std::vector<std::string> names;
  for (const Json& tool : tools_) names.push_back(tool["function"]["name"]);
  return names;
}

void Conversation::keep_tools(const std::vector<std::string>& names) {
  if (names.empty()) return;
  const std::vector<std::string> known = tool_names();
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    throw Error(Fault::invalid, fmt::format("'tool_choice' names {}, which is not in 'tools'", name), "tool_choice");
  }
  std::erase_if(tools_.get_ref<Json::array_t&>(), [&](const Json& tool) {
    return std::ranges::count(names, tool["function"]["name"].get_ref<const std::string&>()) == 0;
  });
}

bool Conversation::has_strict_tool() const { return std::any_of(tools_.begin(), tools_.end(), is_strict); }

void Conversation::keep_strict_tools() { std::erase_if(tools_.get_ref<Json::array_t&>(), std::not_fn(is_strict)); }

Conversation Conversation::without_messages() const {
  Conversation copy;
  copy.tools_ = tools_;
  return copy;
}

bool Conversation::has_system_message() const {
  return std::any_of(messages_.begin(), messages_.end(),
                     [](const Json& message) { return message["role"] == "system"; });
}

void Conversation::add_instructions(const std::string& text) {
  if (messages_[0]["role"] == "system") {
    messages_[0]["content"].get_ref<std::string&>().append("\n\n").append(text);
  } else {
    messages_.insert(messages_.begin(), Json{{"role", "system"}, {"content", text}});
  }
}

void Conversation::spell_out_tools(bool with_examples) {
  if (!tools_.empty()) add_instructions(describe_tools(tools_, with_examples));
  if (!tools_.empty() && with_examples) {
    const Json examples = example_turns();
    const auto first_turn = std::find_if(messages_.begin(), messages_.end(),
                                         [](const Json& message) { return message["role"] != "system"; });
    messages_.insert(first_turn, examples.begin(), examples.end());
  }
  spell_out_calls(messages_);
  drop_tools();
}

void Conversation::shorten_call_ids() {
  const auto shorten = [](Json& owner, const char* key) {
    const std::string id = owner.value(key, "");
    if (count_characters(id) != 9) owner[key] = fmt::format("{:09}", std::hash<std::string>{}(id) % 1'000'000'000);
  };
  for (Json& message : messages_) {
    if (message["role"] == "tool") shorten(message, "tool_call_id");
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) shorten(call, "id");
  }
}

void Conversation::describe_every_tool() {
  for (Json& tool : tools_) {
    Json& function = tool["function"];
    function.emplace("description", "");
    if (!function.contains("/parameters/properties"_json_pointer)) continue;
    for (Json& parameter : function["parameters"]["properties"]) {
      const bool is_choice = parameter.contains("enum") || parameter.contains("oneOf");
      if (is_choice && parameter.contains("default") && !parameter["default"].is_string()) {
        parameter["default"] = parameter["default"].dump();
      }
    }
  }
}

void Conversation::sort_parameters() { sort_properties(tools_); }

Json Conversation::call_schema(const std::string& arguments_key, const Json* other_reply) const {
  Json options = Json::array();
  Json definitions = Json::object();
  for (const Json& tool : tools_) {
    const std::string number = std::to_string(options.size());
    Json parameters = tool["function"].value("parameters", Json::object());
    if (parameters.empty()) parameters["properties"] = Json::object();
    definitions[number] = schema::embedded(std::move(parameters));
    Json call{{"required", Json::array({"name", arguments_key})}};
    call["properties"]["name"]["const"] = tool["function"]["name"];
    call["properties"][arguments_key] = {{"type", "object"}, {"$ref", "#/$defs/" + number}};
    options.push_back(std::move(call));
  }
  if (other_reply != nullptr) {
    definitions["reply"] = schema::embedded(*other_reply);
    options.push_back({{"$ref", "#/$defs/reply"}});
  }
  return {{"anyOf", std::move(options)}, {"$defs", std::move(definitions)}};
}

}  // namespace quire::text
