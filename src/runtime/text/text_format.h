#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "runtime/service_options.h"
#include "text/chat/message.h"
#include "text/chat/prompt_writer.h"
#include "text/chat/reply_parser.h"
#include "text/grammar/grammar.h"
#include "text/grammar/reply_grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

class ModelSource;

enum class ToolChoice { automatic, none, required };

// JSON is ordered throughout, because key order shows in the prompt and in a constrained reply.
struct ChatOptions {
  std::span<const text::Tool> tools;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::vector<std::string> allowed_tools;                // empty: all
  const nlohmann::ordered_json* reply_schema = nullptr;  // of a reply that is no call
  bool parallel_tool_calls = true;
  std::optional<std::string> default_system_prompt;  // for a chat that has no system message
  std::string instructions;                          // to add to the system message
  text::PromptOptions prompt;
  std::optional<int> context;  // the model's: examples of a tool call are left out where they would crowd it
  Reserver reserve;            // for compiling the tools' schemas
  int tenant = 0;              // as for grammar()
};

struct ChatPrompt {
  Tokens tokens;
  std::vector<int> resume_hints;     // as in batch::Work
  std::vector<std::string> stop;     // to add to the request's own
  bool allows_stop = true;           // false where a stop string could cut a call, which would then look finished
  bool starts_text = true;           // false where the reply continues a message
  std::optional<float> temperature;  // the default for this prompt, where the checkpoint has none
  text::ReplyForm reply;
  std::optional<text::ReplyGrammar> grammar;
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
  TextFormat(const ModelSource& source, text::Tokenizer tokenizer, int vocabulary);
  ~TextFormat();

  // From config.json, generation_config.json and the tokenizer's eos_token.
  const Tokens& end_tokens() const;
  // From generation_config.json: those that no reply may have.
  const Tokens& suppressed_tokens() const;
  // From generation_config.json.
  const ModelDefaults& sampling_defaults() const;

  ChatPrompt chat(std::span<const text::Message> messages, const ChatOptions& options) const;
  // The same, but it never continues a last message of the assistant's.
  ChatPrompt new_turn(const std::vector<text::Message>& messages, ChatOptions options = {}) const;

  // An Error naming `suffix` if the model has no tokens for it.
  InfillPrompt fill_in_middle(std::string_view prefix, std::string_view suffix) const;

  // Recent schemas keep their grammar, and so its masks, for the same tenant alone: a quick reply would tell one
  // what another has sent. Errors name `response_format`.
  std::shared_ptr<const text::Grammar> grammar(const nlohmann::ordered_json& schema, const Reserver& reserve = {},
                                               int tenant = 0) const;

 private:
  ChatPrompt chat(std::span<const text::Message> messages, const ChatOptions& options, bool tool_examples) const;

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quire::runtime
