#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "text/chat/call_style.h"
#include "text/chat/chat_template.h"
#include "text/chat/conversation.h"
#include "text/chat/reasoning.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::text {

struct PromptOptions {
  const nlohmann::ordered_json* variables = nullptr;  // an object of further template variables: enable_thinking
  std::optional<std::string> reasoning_effort;        // "none" turns reasoning off, and any other turns it on
  // With neither of these two, a last turn of the assistant's is continued, and any other is answered.
  std::optional<bool> add_generation_prompt;
  std::optional<bool> continue_final_message;
};

struct WrittenPrompt {
  std::string text;                        // for Tokenizer::encode_marked()
  std::optional<ReasoningForm> reasoning;  // set if the reply may start with reasoning
  std::string begun;                       // the content that the reply continues
  bool is_within_content = false;          // the prompt ends there, though `begun` may be empty
};

// Puts a conversation through a model's chat template, in a form that the template takes.
class PromptWriter {
 public:
  // The template must outlive this.
  PromptWriter(const ChatTemplate& chat_template, Tokenizer tokenizer);

  WrittenPrompt write(Conversation conversation, const PromptOptions& options) const;

  // Empty for a model that does not reason.
  const std::optional<ReasoningMarkers>& markers() const { return markers_; }
  // Whether the template knows them. Models that never reason may share the tokenizer of those that do.
  bool template_has_markers() const { return template_has_markers_; }
  const CallStyle& call_style() const { return call_style_; }

 private:
  using Json = nlohmann::ordered_json;

  WrittenPrompt start_turn(Conversation conversation, const PromptOptions& options) const;
  WrittenPrompt continue_content(Conversation conversation, const PromptOptions& options) const;
  WrittenPrompt continue_reasoning(Conversation conversation, const std::string& reasoning,
                                   const PromptOptions& options) const;
  std::optional<std::string> unfinished_reasoning(const Json& message) const;
  bool shows_thinking_blocks() const;
  Json settings_of(const PromptOptions& options) const;
  std::string render(Conversation conversation, const PromptOptions& options, bool add_generation_prompt) const;

  const ChatTemplate& template_;
  Tokenizer tokenizer_;
  CallStyle call_style_;
  std::optional<ReasoningMarkers> markers_;
  bool template_has_markers_ = false;
  bool takes_thinking_blocks_ = false;  // earlier reasoning is a part of the content
};

}  // namespace quire::text
