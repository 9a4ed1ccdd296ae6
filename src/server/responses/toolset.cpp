#include "server/responses/toolset.h"

#include "server/chat/tools.h"
#include "server/http/http.h"
#include "text/chat/turns.h"

namespace quire::server::responses {
namespace {

constexpr std::size_t kMaxNamespaceBytes = 128;  // it is copied into each of its tools' names

std::string joined_name(const std::string& name_space, const std::string& name) {
  return name_space.empty() || name_space.ends_with("__") ? name_space + name : name_space + "__" + name;
}

text::Tool read_custom_tool(const Fields& tool) {
  std::string description = tool.text("description").value_or("");
  if (const auto format = tool.object("format"); format && format->text("type") == "grammar") {
    text::append_part(description, fmt::format("The input must fit this {} grammar:\n{}",
                                               format->required_text("syntax"), format->required_text("definition")));
  }
  Json parameters{{"type", "object"}};
  parameters["properties"][kCustomInputKey]["type"] = "string";
  parameters["required"].push_back(kCustomInputKey);
  parameters["additionalProperties"] = false;
  return {.function = {{"name", tool.required_text("name")},
                       {"description", std::move(description)},
                       {"parameters", std::move(parameters)},
                       {"strict", true}}};
}

bool is_callable_type(const std::string& type) { return type == "function" || type == "custom"; }

void add_callable(const Fields& source, const std::string& name_space, Toolset& toolset) {
  const bool is_custom = source.required_text("type") == "custom";
  text::Tool tool = is_custom ? read_custom_tool(source) : read_function(source);
  const std::string name = joined_name(name_space, source.required_text("name"));
  tool.function["name"] = name;
  add_tool(toolset.offer, std::move(tool), source);
  toolset.client_tools.emplace(name, ClientTool{source.required_text("name"), name_space, is_custom});
}

// Its description is told once, with its first tool.
void add_namespace(const Fields& source, Toolset& toolset) {
  const std::string name = source.required_text("name");
  if (name.size() > kMaxNamespaceBytes) source.refuse("name", fmt::format("is above {} bytes", kMaxNamespaceBytes));
  std::vector<text::Tool>& tools = toolset.offer.tools;
  const std::size_t first = tools.size();
  for (const Fields& tool : source.objects("tools")) {
    if (is_callable_type(tool.required_text("type"))) add_callable(tool, name, toolset);
  }
  std::string description = source.text("description").value_or("");
  if (first == tools.size() || description.empty()) return;
  text::append_part(description, tools[first].function.value("description", ""));
  tools[first].function["description"] = description;
}

// False for a type that OpenAI runs, or whose schema only its models know.
bool add_entry(const Fields& tool, Toolset& toolset) {
  const std::string type = tool.required_text("type");
  if (type == "namespace") {
    add_namespace(tool, toolset);
  } else if (is_callable_type(type)) {
    add_callable(tool, {}, toolset);
  } else {
    return false;
  }
  return true;
}

void add_tools_of_input(const Fields& request, Toolset& toolset) {
  const Json* input = request.find("input");
  if (input == nullptr || !input->is_array()) return;
  for (const Fields& item : request.objects("input")) {
    if (item.text("type") != "additional_tools") continue;
    for (const Fields& tool : item.objects("tools")) add_entry(tool, toolset);
  }
}

void read_allowed_tools(const Fields& choice, tasks::ToolOffer& offer) {
  const std::string mode = choice.required_text("mode");
  if (mode != "auto" && mode != "required") choice.refuse("mode", "must be auto or required");
  for (const Fields& tool : choice.objects("tools")) {
    if (is_callable_type(tool.required_text("type"))) offer.allowed.push_back(models_name_for(tool));
  }
  if (mode == "auto") {
    if (offer.allowed.empty()) offer.choice = runtime::ToolChoice::none;
    return;
  }
  if (offer.allowed.empty()) choice.refuse("tools", "must name a function: this server runs no tools of its own");
  offer.choice = runtime::ToolChoice::required;
}

void read_choice(const Fields& request, tasks::ToolOffer& offer) {
  const Json* value = request.find("tool_choice");
  if (value == nullptr) return;
  if (!value->is_object()) {
    const std::optional<runtime::ToolChoice> named = tool_choice_named(*value);
    if (!named) request.refuse("tool_choice", R"(must be "none", "auto", "required" or an object)");
    offer.choice = *named;
    return;
  }
  const Fields choice = request.required_object("tool_choice");
  const std::string type = choice.required_text("type");
  if (type == "allowed_tools") return read_allowed_tools(choice, offer);
  if (!is_callable_type(type)) {
    request.refuse("tool_choice",
                   fmt::format("demands {}, but this server runs no tools of its own", excerpt(type, 64)));
  }
  offer.choice = runtime::ToolChoice::required;
  offer.allowed.push_back(models_name_for(choice));
}

}  // namespace

Toolset read_toolset(const Fields& request) {
  Toolset toolset;
  for (const Fields& tool : request.objects("tools")) {
    if (add_entry(tool, toolset)) toolset.listed.push_back(tool.json());
  }
  add_tools_of_input(request, toolset);
  read_choice(request, toolset.offer);
  check_tool_choice(toolset.offer, request);
  toolset.offer.parallel = request.boolean("parallel_tool_calls").value_or(true);
  return toolset;
}

std::string models_name_for(const Fields& named) {
  return joined_name(named.text("namespace").value_or(""), named.required_text("name"));
}

}  // namespace quire::server::responses
