#include "server/openai/messages.h"

#include <utility>

#include "base/error.h"
#include "server/chat/tools.h"

namespace quire::server {
namespace {

// A place in the request, so that errors can name it.
class RequestField {
 public:
  RequestField(const Json* value, std::string path)
      : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const { return value_ != nullptr && value_->is_string(); }
  const Json& object() const { return checked(Json::value_t::object, "an object"); }
  const std::string& string() const { return checked(Json::value_t::string, "a string").get_ref<const std::string&>(); }
  Fields fields() const { return Fields(object(), path_); }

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

Json read_arguments(const RequestField& arguments) {
  if (!arguments) return Json::object();
  return arguments.is_string() ? parse_arguments(arguments.string()) : arguments.object();
}

void require_function_type(const RequestField& entry) {
  if (entry["type"] && entry["type"].string() != "function") entry["type"].refuse("must be \"function\"");
}

text::ToolCall read_call(const RequestField& call) {
  require_function_type(call);
  text::ToolCall result;
  if (call["id"]) result.id = call["id"].string();
  result.name = call["function"]["name"].string();
  result.arguments = read_arguments(call["function"]["arguments"]);
  return result;
}

// Clients know it by one of several names.
std::string read_earlier_reasoning(const RequestField& message) {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (message[key] && !message[key].string().empty()) return message[key].string();
  }
  return {};
}

text::Role read_role(const RequestField& role) {
  if (role.string() == "developer") return text::Role::system;
  if (role.string() == "function") return text::Role::tool;
  const std::optional<text::Role> known = text::role_named(role.string());
  if (!known) role.refuse("must be system, developer, user, assistant or tool");
  return *known;
}

text::Message read_message(const RequestField& message) {
  const std::string& given_role = message["role"].string();
  text::Message result{.role = read_role(message["role"])};
  const bool needs_content = given_role != "assistant" && given_role != "function";
  if (message["content"] || needs_content) {
    result.content = read_content(message["content"]);
  } else if (message["refusal"]) {
    result.content = message["refusal"].string();
  }
  if (given_role == "tool") result.tool_call_id = message["tool_call_id"].string();
  if (message["name"]) result.name = message["name"].string();
  if (result.role != text::Role::assistant) return result;
  if (message["audio"]) message["audio"].refuse("is not supported: the model reads only text");
  result.reasoning = read_earlier_reasoning(message);
  if (message["tool_calls"]) {
    for (const RequestField& call : message["tool_calls"].items()) result.tool_calls.push_back(read_call(call));
  } else if (message["function_call"]) {
    message["function_call"].refuse("is not supported: use tool_calls");
  }
  return result;
}

text::Tool read_tool(const RequestField& tool) {
  require_function_type(tool);
  const RequestField function = tool["function"];
  if (!function["name"]) function["name"].refuse("is required");
  text::Tool result{.function = Json::object()};
  for (auto entry = function.object().begin(); entry != function.object().end(); ++entry) {
    const std::string& key = entry.key();
    if (entry->is_null()) continue;
    if (key == "name" || key == "description") result.function[key] = function[key.c_str()].string();
    if (key == "parameters") result.function[key] = function["parameters"].object();
    if (key == "strict" || key == "return") result.function[key] = *entry;
  }
  return result;
}

}  // namespace

std::vector<text::Message> read_messages(const Json& messages) {
  const std::vector<RequestField> fields = RequestField(&messages, "messages").items();
  std::vector<text::Message> result;
  result.reserve(fields.size());
  for (const RequestField& message : fields) result.push_back(read_message(message));
  return result;
}

std::vector<text::Tool> read_tools(const Json* tools) {
  const RequestField all_tools(tools, "tools");
  if (!all_tools) return {};
  tasks::ToolOffer offer;
  for (const RequestField& tool : all_tools.items()) add_tool(offer, read_tool(tool), tool["function"].fields());
  return std::move(offer.tools);
}

}  // namespace quire::server
