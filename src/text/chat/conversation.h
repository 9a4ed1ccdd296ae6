#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "text/chat/message.h"

namespace quire::text {

// Messages and tools, in the form that chat templates expect.
class Conversation {
 public:
  using Json = nlohmann::ordered_json;

  Conversation(std::span<const Message> messages, std::span<const Tool> tools);

  std::vector<std::string> tool_names() const;
  // Leaves these tools, which must exist. No names leave all.
  void keep_tools(const std::vector<std::string>& names);
  bool has_strict_tool() const;
  void keep_strict_tools();
  void drop_tools() { tools_.clear(); }
  // A copy that has the tools alone.
  Conversation without_messages() const;

  bool has_system_message() const;
  // Adds a paragraph to the system message that comes first, which it makes if there is none.
  void add_instructions(const std::string& text);

  // For a template that knows no tools: tells of them, of earlier calls and of their results in ordinary messages.
  // `with_examples` starts the conversation with an answer in words and a call.
  void spell_out_tools(bool with_examples);
  // For Mistral's templates, which insist on ids of nine characters.
  void shorten_call_ids();

  // Gives an empty description to each tool that has none, and turns the default of a choice into text.
  void describe_every_tool();
  // Puts the properties of the tools' schemas in the order of the alphabet, in which a constrained call then has them.
  void sort_parameters();

  // The schema of a call to any of the tools: {"name": ..., ARGUMENTS_KEY: {...}}. What fits `other_reply`, a schema or
  // null, fits it too.
  Json call_schema(const std::string& arguments_key, const Json* other_reply) const;

  Json& messages() { return messages_; }
  const Json& tools() const { return tools_; }

 private:
  Conversation() = default;

  Json messages_ = Json::array();
  Json tools_ = Json::array();
};

}  // namespace quire::text
