#include "server/chat/tools.h"

#include <algorithm>

#include "base/json_file.h"
#include "server/http/http.h"

namespace quire::server {
namespace {

constexpr std::size_t kMaxTools = 128;
constexpr std::size_t kMaxArgumentKeys = 1000;  // per object: parsing an ordered one takes quadratic time

bool has_few_keys(const nlohmann::json& value) {
  if (!value.is_structured()) return true;
  return (value.is_array() || value.size() <= kMaxArgumentKeys) &&
         std::all_of(value.begin(), value.end(), has_few_keys);
}

}  // namespace

// The keys get the order that models were taught, whatever the client's.
text::Tool read_function(const Fields& function, std::string_view schema_key) {
  text::Tool tool{.function = {{"name", function.required_text("name")}}};
  if (const auto description = function.text("description")) tool.function["description"] = *description;
  if (const auto schema = function.object(schema_key)) tool.function["parameters"] = schema->json();
  if (function.boolean("strict").value_or(false)) tool.function["strict"] = true;
  return tool;
}

void add_tool(tasks::ToolOffer& offer, text::Tool tool, const Fields& source) {
  if (offer.tools.size() == kMaxTools) {
    throw Error(Fault::invalid, fmt::format("'tools' may hold at most {} tools", kMaxTools), "tools");
  }
  const auto& name = tool.function.at("name").get_ref<const std::string&>();
  if (name.empty()) source.refuse("name", "is empty");
  if (offer.has(name)) source.refuse("name", "is the name of an earlier tool too");
  offer.tools.push_back(std::move(tool));
}

std::optional<runtime::ToolChoice> tool_choice_named(const Json& word) {
  if (word == "none") return runtime::ToolChoice::none;
  if (word == "auto") return runtime::ToolChoice::automatic;
  if (word == "required") return runtime::ToolChoice::required;
  return std::nullopt;
}

void check_tool_choice(const tasks::ToolOffer& offer, const Fields& request) {
  for (const std::string& name : offer.allowed) {
    if (offer.has(name)) continue;
    request.refuse("tool_choice", fmt::format("names {}, which is not a function in 'tools'; this server runs no tools "
                                              "of its own",
                                              excerpt(name, 64)));
  }
  if (offer.choice == runtime::ToolChoice::required && offer.tools.empty()) {
    request.refuse("tool_choice", "demands a call, but 'tools' has no function; this server runs no tools of its own");
  }
}

Json parse_arguments(const std::string& text) {
  if (text.empty()) return Json::object();
  try {
    if (!has_few_keys(parse_json_object(text, "arguments"))) return text;
  } catch (const Error&) {
    return text;
  }
  return Json::accept(text) ? Json::parse(text) : Json(text);
}

}  // namespace quire::server
