#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/body/fields.h"
#include "tasks/generate/tool_offer.h"

// What the dialects share of tools and their calls.
namespace quire::server {

// From an object with `name`, and perhaps `description`, `strict` and a schema under `schema_key`.
text::Tool read_function(const Fields& function, std::string_view schema_key = "parameters");

// Refuses a tool beyond the limit, and one whose name is empty or taken. `source` is the object that names it.
void add_tool(tasks::ToolOffer& offer, text::Tool tool, const Fields& source);

// For OpenAI's "none", "auto" and "required". Empty for any other value.
std::optional<runtime::ToolChoice> tool_choice_named(const Json& word);

// Refuses the request's `tool_choice` if it demands or allows a call that none of the tools can answer.
void check_tool_choice(const tasks::ToolOffer& offer, const Fields& request);

// Templates want an object. What a model once wrote may be no JSON at all, and then stays a string.
Json parse_arguments(const std::string& text);

}  // namespace quire::server
