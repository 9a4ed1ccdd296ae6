#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/grammar.h"
#include "text/tokenizer.h"
#include "text/tool_calls.h"

namespace quire::tasks {

struct ChatMessage {
  std::string role;
  std::string content;
};

enum class ToolChoice { automatic, none, required };

// JSON is ordered throughout, because key order shows in the prompt and in a constrained reply.
struct ChatOptions {
  const nlohmann::ordered_json* tools = nullptr;  // OpenAI's array, as the client sent it
  ToolChoice tool_choice = ToolChoice::automatic;
  std::vector<std::string> allowed_tools;                // empty: all
  const nlohmann::ordered_json* reply_schema = nullptr;  // of a reply that is no call
  bool parallel_tool_calls = true;
  const nlohmann::ordered_json* variables = nullptr;  // an object of further template variables: enable_thinking
  bool add_generation_prompt = true;
  Reserver reserve;  // for compiling the tools' schemas
};

struct ChatPrompt {
  Tokens tokens;
  std::vector<std::string> stop;                 // to add to the request's own
  std::shared_ptr<const text::Grammar> grammar;  // set when tool calls are constrained
  bool rules_out_text = false;                   // the grammar covers the whole reply
  std::optional<text::ToolCallParser> calls;     // set when the reply may hold tool calls: pass its text through this
};

struct InfillPrompt {
  Tokens tokens;
  Tokens end_tokens;  // beside the model's own
};

// How a text model's prompts are written and its replies end. Threads may share it. Its calls take time that grows
// with their input, so they belong on a worker thread.
class TextFormat {
 public:
  // `vocabulary` is the model's count of scores.
  TextFormat(const std::filesystem::path& folder, text::Tokenizer tokenizer, int vocabulary);
  ~TextFormat();

  // From config.json, generation_config.json and the tokenizer's eos_token.
  const Tokens& end_tokens() const;

  // `messages` is OpenAI's array as the client sent it. It is checked here, like the tools: roles, content parts, null
  // fields and earlier tool calls. Errors name the field.
  ChatPrompt chat(const nlohmann::ordered_json& messages, const ChatOptions& options) const;
  ChatPrompt chat(const std::vector<ChatMessage>& messages) const;

  // An Error naming `suffix` if the model has no tokens for it.
  InfillPrompt fill_in_middle(std::string_view prefix, std::string_view suffix) const;

  // Recent schemas keep their grammar, and so its masks. Errors name `response_format`.
  std::shared_ptr<const text::Grammar> grammar(const nlohmann::ordered_json& schema,
                                               const Reserver& reserve = {}) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quire::tasks
