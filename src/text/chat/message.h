#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A chat as every API dialect and command hands it over. JSON is ordered, because key order shows in the prompt.
namespace quire::text {

enum class Role { system, user, assistant, tool };

// As chat templates spell it.
std::string_view name_of(Role role);
std::optional<Role> role_named(std::string_view name);

struct ToolCall {
  std::optional<std::string> id;
  std::string name;
  nlohmann::ordered_json arguments;  // an object, or else the text that a model once wrote in place of one
};

struct Message {
  Role role;
  std::string content;
  std::optional<std::string> tool_call_id;  // of the call that a tool's message answers
  std::optional<std::string> name;          // of its author
  std::string reasoning;                    // this and the next are the assistant's
  std::vector<ToolCall> tool_calls;
};

struct Tool {
  // Has "name", and may have "description", "parameters", "strict" and "return".
  nlohmann::ordered_json function;
};

}  // namespace quire::text
