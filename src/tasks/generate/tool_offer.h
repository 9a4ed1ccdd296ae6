#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/text_format.h"

namespace quire::tasks {

// The tools that a model is offered for one reply, and how it may use them.
struct ToolOffer {
  std::vector<text::Tool> tools;
  runtime::ToolChoice choice = runtime::ToolChoice::automatic;
  std::vector<std::string> allowed;  // empty: all
  bool parallel = true;

  bool has(std::string_view name) const {
    return std::ranges::any_of(
        tools, [&](const text::Tool& tool) { return tool.function.at("name").get_ref<const std::string&>() == name; });
  }

  // `options` then refers to this offer's tools.
  void apply_to(runtime::ChatOptions& options) const {
    options.tools = tools;
    options.tool_choice = choice;
    options.allowed_tools = allowed;
    options.parallel_tool_calls = parallel;
  }
};

}  // namespace quire::tasks
