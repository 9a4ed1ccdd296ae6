#include "text/chat/prompt_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "text/chat/history.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// Ends the message that is continued, and the prompt is cut there. The space shows whether the template trims.
constexpr std::string_view kCutHere = "QUIRE_CONTINUES_HERE ";

std::string_view without_leading_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhitespace), text.size()));
}

std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

// With special tokens' spellings marked, so that a message cannot forge a turn.
nlohmann::ordered_json marked(const nlohmann::ordered_json& value, const Tokenizer& tokenizer) {
  if (value.is_string()) return tokenizer.mark_special_text(value.get_ref<const std::string&>());
  if (!value.is_structured()) return value;
  nlohmann::ordered_json result(value.type());
  if (value.is_array()) {
    for (const nlohmann::ordered_json& item : value) result.push_back(marked(item, tokenizer));
    return result;
  }
  auto& entries = result.get_ref<nlohmann::ordered_json::object_t&>();
  entries.reserve(value.size());
  for (auto entry = value.begin(); entry != value.end(); ++entry) {
    entries.emplace_back(tokenizer.mark_special_text(entry.key()), marked(*entry, tokenizer));
  }
  return result;
}

// Templates take what precedes a closing marker in the assistant's text for reasoning, and drop it. That is right only
// for a text that opens with reasoning, and only up to its first such marker: the others become `disguise`.
void disguise_quoted_markers(nlohmann::ordered_json& messages, ReasoningMarkers markers, std::string_view disguise) {
  for (nlohmann::ordered_json& message : messages) {
    if (message["role"] != "assistant") continue;
    auto& content = message["content"].get_ref<std::string&>();
    std::size_t from = content.find(markers.closing);
    if (from == std::string::npos) continue;
    if (without_leading_blanks(content).starts_with(markers.opening)) from += markers.closing.size();
    content = content.substr(0, from) + replace_all(std::string_view(content).substr(from), markers.closing, disguise);
  }
}

void put_reasoning_in_blocks(nlohmann::ordered_json& messages) {
  for (nlohmann::ordered_json& message : messages) {
    if (!message.contains("thinking")) continue;
    nlohmann::ordered_json blocks = nlohmann::ordered_json::array();
    blocks.push_back({{"type", "thinking"}, {"thinking", message["thinking"]}});
    blocks.push_back({{"type", "text"}, {"text", message["content"]}});
    message["content"] = std::move(blocks);
  }
}

// The nearest of low, medium and high. A model whose reasoning is a message reads the word, and knows no others.
std::string_view nearest_of_three_efforts(std::string_view level) {
  if (level == "none" || level == "minimal") return "low";
  return level == "xhigh" || level == "max" ? "high" : level;
}

bool turns_reasoning_off(const PromptOptions& options) {
  const bool is_overruled = options.variables != nullptr && options.variables->contains("enable_thinking");
  return options.reasoning_effort == "none" && !is_overruled;
}

[[noreturn]] void refuse_to_continue(std::string_view problem) {
  throw Error(Fault::invalid, fmt::format("'continue_final_message' {}", problem), "continue_final_message");
}

}  // namespace

PromptWriter::PromptWriter(const ChatTemplate& chat_template, Tokenizer tokenizer)
    : template_(chat_template), tokenizer_(std::move(tokenizer)), call_style_(call_style_of(template_, tokenizer_)) {
  const auto* known = std::ranges::find_if(kKnownReasoningMarkers, [&](const ReasoningMarkers& markers) {
    return template_.mentions(markers.opening) || (!markers.is_message && template_.mentions(markers.closing));
  });
  template_has_markers_ = known != std::end(kKnownReasoningMarkers);
  if (!template_has_markers_) {
    known = std::ranges::find_if(kKnownReasoningMarkers, [&](const ReasoningMarkers& markers) {
      return tokenizer_.find(markers.opening).has_value();
    });
  }
  if (known != std::end(kKnownReasoningMarkers)) markers_ = *known;
  takes_thinking_blocks_ = template_has_markers_ && shows_thinking_blocks();
}

bool PromptWriter::shows_thinking_blocks() const {
  Json variables = Json::parse(R"({"add_generation_prompt": false, "messages": [
      {"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]})");
  variables["messages"][1]["thinking"] = "probe";
  put_reasoning_in_blocks(variables["messages"]);
  variables["messages"][1].erase("thinking");
  try {
    return markers_ && template_.render(variables).find(fmt::format("{}probe", markers_->opening)) != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

WrittenPrompt PromptWriter::write(Conversation conversation, const PromptOptions& options) const {
  Json& messages = conversation.messages();
  const Json& last = messages.back();
  const bool has_calls = last.contains("tool_calls");
  const bool is_asked = options.continue_final_message == true;
  if (is_asked && options.add_generation_prompt == true) refuse_to_continue("rules out 'add_generation_prompt'");
  if (is_asked && has_calls) refuse_to_continue("cannot continue a message that has tool calls");
  const bool is_implied =
      !options.continue_final_message && !options.add_generation_prompt && last["role"] == "assistant" && !has_calls;
  if (!is_asked && !is_implied) return start_turn(std::move(conversation), options);

  if (const std::optional<std::string> reasoning = unfinished_reasoning(last)) {
    messages.erase(messages.size() - 1);
    return continue_reasoning(std::move(conversation), *reasoning, options);
  }
  // Some clients end with an empty turn, as a place for the reply.
  if (is_implied && last["content"].get_ref<const std::string&>().empty() && messages.size() > 1) {
    messages.erase(messages.size() - 1);
    return start_turn(std::move(conversation), options);
  }
  return continue_content(std::move(conversation), options);
}

WrittenPrompt PromptWriter::start_turn(Conversation conversation, const PromptOptions& options) const {
  WrittenPrompt prompt{render(std::move(conversation), options, options.add_generation_prompt.value_or(true))};
  if (!markers_) return prompt;
  if (markers_->is_message && turns_reasoning_off(options) && prompt.text.ends_with(call_style_.start_of_message)) {
    prompt.text += fmt::format("{}{}{}", markers_->opening, markers_->closing, call_style_.start_of_message);
  }
  const bool is_opened = without_trailing_blanks(prompt.text).ends_with(markers_->opening);
  const bool is_closed = without_trailing_blanks(prompt.text).ends_with(markers_->closing);
  const bool is_off = turns_reasoning_off(options);
  // Some templates have no switch, and always open the reasoning.
  if (is_opened && is_off) prompt.text += fmt::format("\n{}\n\n", markers_->closing);
  prompt.reasoning = {*markers_, is_opened ? ReasoningStart::opened : ReasoningStart::undecided};
  if (is_closed || is_off) prompt.reasoning->start = ReasoningStart::closed;
  return prompt;
}

WrittenPrompt PromptWriter::continue_content(Conversation conversation, const PromptOptions& options) const {
  auto& content = conversation.messages().back()["content"].get_ref<std::string&>();
  WrittenPrompt prompt{.begun = content, .is_within_content = true};
  if (markers_ && without_leading_blanks(content).starts_with(markers_->opening)) {
    prompt.begun = ReasoningParser({*markers_}).push(content).content;
  }
  content += kCutHere;
  prompt.text = render(std::move(conversation), options, /*add_generation_prompt=*/false);
  const std::size_t cut = prompt.text.rfind(without_trailing_blanks(kCutHere));
  if (cut == std::string::npos) refuse_to_continue("finds no end of the last message in the model's chat template");
  const bool was_trimmed = prompt.text.compare(cut, kCutHere.size(), kCutHere) != 0;
  prompt.text.resize(cut);
  if (was_trimmed) {
    prompt.text.resize(without_trailing_blanks(prompt.text).size());
    prompt.begun.resize(without_trailing_blanks(prompt.begun).size());
  }
  return prompt;
}

WrittenPrompt PromptWriter::continue_reasoning(Conversation conversation, const std::string& reasoning,
                                               const PromptOptions& options) const {
  const ReasoningMarkers markers = markers_.value_or(kThinkTags);
  std::string text = render(std::move(conversation), options, /*add_generation_prompt=*/true);
  // The generation prompt may have opened the reasoning already, and may have closed it again.
  std::string_view bare = without_trailing_blanks(text);
  if (bare.ends_with(markers.closing)) bare = without_trailing_blanks(bare.substr(0, bare.rfind(markers.closing)));
  if (bare.ends_with(markers.opening)) text.resize(bare.size() - markers.opening.size());
  text += fmt::format("{}{}{}", markers.opening, markers.gap,
                      tokenizer_.mark_special_text(without_leading_blanks(reasoning)));
  return {std::move(text), ReasoningForm{markers, ReasoningStart::resumed}};
}

// Of a reply that was cut before its content began.
std::optional<std::string> PromptWriter::unfinished_reasoning(const Json& message) const {
  if (!markers_ || message["role"] != "assistant") return std::nullopt;
  const std::string_view content = without_leading_blanks(message["content"].get_ref<const std::string&>());
  if (content.starts_with(markers_->opening) && content.find(markers_->closing) == std::string_view::npos) {
    return std::string(content.substr(markers_->opening.size()));
  }
  std::string reasoning = message.value("reasoning_content", "");
  if (!content.empty() || reasoning.empty()) return std::nullopt;
  return reasoning;
}

PromptWriter::Json PromptWriter::settings_of(const PromptOptions& options) const {
  Json settings = options.variables != nullptr ? marked(*options.variables, tokenizer_) : Json::object();
  if (!options.reasoning_effort) return settings;
  const std::string_view level = *options.reasoning_effort;
  settings.emplace("reasoning_effort", markers_ && markers_->is_message ? nearest_of_three_efforts(level) : level);
  // Qwen's and SmolLM3's name for the switch, and Granite's and DeepSeek's.
  for (const char* name : {"enable_thinking", "thinking"}) settings.emplace(name, level != "none");
  return settings;
}

std::string PromptWriter::render(Conversation conversation, const PromptOptions& options,
                                 bool add_generation_prompt) const {
  Json settings = settings_of(options);
  settings["add_generation_prompt"] = add_generation_prompt;
  const HistoryRenderer render_history = [&](Json messages, Json tools) {
    if (takes_thinking_blocks_) put_reasoning_in_blocks(messages);
    Json variables = settings;
    variables["messages"] = std::move(messages);
    variables["tools"] = tools.empty() ? Json() : std::move(tools);
    std::string text = template_.render(std::move(variables));
    // After a result, Gemma 4's template takes the turn to be open, even where text beside the call has ended it.
    const std::string_view end = call_style_.end_of_message;
    if (add_generation_prompt && !end.empty() && text.ends_with(end)) text += call_style_.start_of_message;
    return text;
  };

  if (call_style_.short_ids) conversation.shorten_call_ids();
  if (call_style_.needs_descriptions) conversation.describe_every_tool();
  // Marks come first, since the markers that quire itself writes round a call must stay tokens.
  Json messages = marked(conversation.messages(), tokenizer_);
  Json tools = marked(conversation.tools(), tokenizer_);
  if (call_style_.write_calls != nullptr) put_calls_in_content(messages, call_style_.write_calls);
  if (template_.reads_messages()) fit_history(messages, tools, render_history);
  // A special token's spelling is marked, which disguises it already.
  if (!markers_ || tokenizer_.has_special(markers_->closing)) {
    return render_history(std::move(messages), std::move(tools));
  }
  const std::string disguise = std::string(markers_->closing).insert(1, "\uFDD2");  // a noncharacter
  disguise_quoted_markers(messages, *markers_, disguise);
  return replace_all(render_history(std::move(messages), std::move(tools)), disguise, markers_->closing);
}

}  // namespace quire::text
