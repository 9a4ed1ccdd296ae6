#include "text/chat/tool_prompt.h"

#include <nlohmann/json.hpp>

#include "text/jinja/template.h"

namespace quire::text {

std::string describe_tools(const nlohmann::ordered_json& tools, bool with_examples) {
  std::string text = "You can call these functions:\n";
  if (with_examples) {
    text += R"({"name": "inspect_hive", "description": "The queen of a beehive.", "parameters": {"type": "object", )"
            R"("properties": {"hive": {"type": "string"}}, "required": ["hive"]}})"
            "\n";
  }
  for (const nlohmann::ordered_json& tool : tools) text += jinja::python_json(tool["function"]) + "\n";
  return text + R"(Whenever one fits the request, reply with only {"name": <its name>, "arguments": <an object>}, )"
                "and never guess. Answer small talk and general knowledge in words.";
}

nlohmann::ordered_json example_turns() {
  return nlohmann::ordered_json::parse(R"([
    {"role": "user", "content": "Hi there!"},
    {"role": "assistant", "content": "Hello! How can I help?"},
    {"role": "user", "content": "Who painted the Mona Lisa?"},
    {"role": "assistant", "content": "Leonardo da Vinci."},
    {"role": "user", "content": "What colour is the queen of the north hive?"},
    {"role": "assistant", "content": "",
     "tool_calls": [{"function": {"name": "inspect_hive", "arguments": {"hive": "north"}}}]},
    {"role": "tool", "content": "{\"mark\": \"blue\"}"},
    {"role": "assistant", "content": "The queen of the north hive is marked blue."}])");
}

}  // namespace quire::text
