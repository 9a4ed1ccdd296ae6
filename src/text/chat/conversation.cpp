#include "text/chat/conversation.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"
#include "base/json_file.h"
#include "text/chat/history.h"
#include "text/chat/tool_prompt.h"
#include "text/grammar/schema/embedded.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

using Json = Conversation::Json;

constexpr std::size_t kMaxTools = 128;
constexpr std::size_t kMaxArgumentKeys = 1000;  // per object: parsing an ordered one takes quadratic time

// A place in the request, so that errors can name it.
class RequestField {
 public:
  RequestField(const Json* value, std::string path)
      : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const { return value_ != nullptr && value_->is_string(); }
  const Json& object() const { return checked(Json::value_t::object, "an object"); }
  const std::string& string() const { return checked(Json::value_t::string, "a string").get_ref<const std::string&>(); }

  RequestField operator[](const char* key) const {
    const auto found = object().find(key);
    return {found == object().end() ? nullptr : &*found, path_ + "." + key};
  }

  std::vector<RequestField> items(std::string_view expected = "an array") const {
    std::vector<RequestField> fields;
    for (const Json& item : checked(Json::value_t::array, expected)) {
      fields.emplace_back(&item, fmt::format("{}[{}]", path_, fields.size()));
    }
    return fields;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw Error(Fault::invalid, fmt::format("'{}' {}", path_, problem), path_);
  }

 private:
  const Json& checked(Json::value_t type, std::string_view expected) const {
    if (value_ == nullptr) refuse("is required");
    if (value_->type() != type) refuse(fmt::format("must be {}, not {}", expected, value_->type_name()));
    return *value_;
  }

  const Json* value_;
  std::string path_;
};

std::string read_content(const RequestField& content) {
  if (content.is_string()) return content.string();
  std::string text;
  bool is_first = true;
  for (const RequestField& part : content.items("a string or an array of parts")) {
    const std::string type = part["type"].string();
    if (type != "text" && type != "refusal")
      part["type"].refuse(fmt::format("is {}, but the model reads only text", type));
    if (!std::exchange(is_first, false)) text += '\n';
    text += part[type.c_str()].string();
  }
  return text;
}

bool has_few_keys(const nlohmann::json& value) {
  if (!value.is_structured()) return true;
  return (value.is_array() || value.size() <= kMaxArgumentKeys) &&
         std::all_of(value.begin(), value.end(), has_few_keys);
}

// Templates want an object. What a model once wrote may be no JSON at all, and then stays a string.
Json read_arguments(const RequestField& arguments) {
  if (!arguments) return Json::object();
  if (!arguments.is_string()) return arguments.object();
  const std::string& text = arguments.string();
  if (text.empty()) return Json::object();
  try {
    if (!has_few_keys(parse_json_object(text, "arguments"))) return text;
  } catch (const Error&) {
    return text;
  }
  return Json::accept(text) ? Json::parse(text) : Json(text);
}

void require_function_type(const RequestField& entry) {
  if (entry["type"] && entry["type"].string() != "function") entry["type"].refuse("must be \"function\"");
}

Json read_call(const RequestField& call) {
  require_function_type(call);
  Json result = Json::object();
  if (call["id"]) result["id"] = call["id"].string();
  result["type"] = "function";
  result["function"]["name"] = call["function"]["name"].string();
  result["function"]["arguments"] = read_arguments(call["function"]["arguments"]);
  return result;
}

// Clients and templates each know it by one of several names.
void read_earlier_reasoning(const RequestField& message, Json& result) {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (!message[key] || message[key].string().empty()) continue;
    result["reasoning_content"] = message[key].string();
    result["thinking"] = message[key].string();
    return;
  }
}

Json read_message(const RequestField& message) {
  std::string role = message["role"].string();
  if (role == "developer") role = "system";
  if (role == "function") role = "tool";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    message["role"].refuse("must be system, developer, user, assistant or tool");
  }
  Json result{{"role", role}, {"content", ""}};
  if (message["content"] || (role != "assistant" && message["role"].string() != "function")) {
    result["content"] = read_content(message["content"]);
  } else if (message["refusal"]) {
    result["content"] = message["refusal"].string();
  }
  if (message["role"].string() == "tool") result["tool_call_id"] = message["tool_call_id"].string();
  if (message["name"]) result["name"] = message["name"].string();
  if (role != "assistant") return result;
  if (message["audio"]) message["audio"].refuse("is not supported: the model reads only text");
  read_earlier_reasoning(message, result);
  if (message["tool_calls"]) {
    for (const RequestField& call : message["tool_calls"].items()) result["tool_calls"].push_back(read_call(call));
  } else if (message["function_call"]) {
    message["function_call"].refuse("is not supported: use tool_calls");
  }
  return result;
}

Json read_tool(const RequestField& tool) {
  require_function_type(tool);
  const RequestField function = tool["function"];
  if (function["name"].string().empty()) function["name"].refuse("is empty");
  Json result{{"type", "function"}, {"function", Json::object()}};
  for (auto entry = function.object().begin(); entry != function.object().end(); ++entry) {
    const std::string& key = entry.key();
    if (entry->is_null()) continue;
    if (key == "name" || key == "description") result["function"][key] = function[key.c_str()].string();
    if (key == "parameters") result["function"][key] = function["parameters"].object();
    if (key == "strict" || key == "return") result["function"][key] = *entry;
  }
  return result;
}

bool is_strict(const Json& tool) { return tool["function"].value("strict", Json()) == true; }

}  // namespace

Conversation::Conversation(const Json& messages, const Json* tools) {
  const RequestField all_messages(&messages, "messages");
  for (const RequestField& message : all_messages.items()) messages_.push_back(read_message(message));
  if (messages_.empty()) all_messages.refuse("must not be empty");
  const RequestField all_tools(tools, "tools");
  if (!all_tools) return;
  std::set<std::string> names;
  for (const RequestField& tool : all_tools.items()) {
    if (names.size() == kMaxTools) all_tools.refuse(fmt::format("may hold at most {} tools", kMaxTools));
    tools_.push_back(read_tool(tool));
    const RequestField name = tool["function"]["name"];
    if (!names.insert(name.string()).second) name.refuse("is the name of an earlier tool too");
  }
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
    RequestField(nullptr, "tool_choice").refuse(fmt::format("names {}, which is not in 'tools'", name));
  }
  std::erase_if(tools_.get_ref<Json::array_t&>(), [&](const Json& tool) {
    return std::ranges::count(names, tool["function"]["name"].get_ref<const std::string&>()) == 0;
  });
}

bool Conversation::has_strict_tool() const { return std::any_of(tools_.begin(), tools_.end(), is_strict); }

void Conversation::keep_strict_tools() { std::erase_if(tools_.get_ref<Json::array_t&>(), std::not_fn(is_strict)); }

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
