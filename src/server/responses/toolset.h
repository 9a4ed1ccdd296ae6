#pragma once

#include <map>
#include <string>

#include "server/body/fields.h"
#include "tasks/generate/tool_offer.h"

// A model knows only functions with plain names. So a custom tool becomes a function with one string parameter, and a
// namespace becomes a part of its tools' names.
namespace quire::server::responses {

// The parameter that holds a custom tool's text.
inline constexpr const char* kCustomInputKey = "input";

// A tool as the client knows it.
struct ClientTool {
  std::string name;
  std::string name_space;  // may be empty
  bool is_custom = false;
};

struct Toolset {
  tasks::ToolOffer offer;
  std::map<std::string, ClientTool> client_tools;  // by the name that the model knows
  Json listed = Json::array();                     // the entries of `tools` that were not passed over
};

// From `tools`, the input's `additional_tools` items, `tool_choice` and `parallel_tool_calls`.
Toolset read_toolset(const Fields& request);

// The name that the model knows for an object's `name` and `namespace`.
std::string models_name_for(const Fields& named);

}  // namespace quire::server::responses
