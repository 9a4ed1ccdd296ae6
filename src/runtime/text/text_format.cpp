#include "runtime/text/text_format.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.h"
#include "execution/language_config.h"
#include "runtime/text/grammar_cache.h"
#include "runtime/text/resume_hints.h"
#include "runtime/text/sampling_defaults.h"
#include "text/chat/chat_template.h"
#include "text/chat/conversation.h"

namespace quire::runtime {
namespace {

constexpr int kRoomBesideExamples = 256;  // tokens, for the reply
// A model that knows tools only from our own prompt loses the form of a call at OpenAI's default of 1.
constexpr float kUntaughtToolsTemperature = 0.2F;

void add_end_tokens(const ModelSource& source, const char* file, int vocabulary, Tokens& tokens) {
  const execution::Config whole(source.settings(file), source.path() / file);
  // A multimodal model may name some only for its language model.
  for (const execution::Config& config : {whole, execution::language_config(whole)}) {
    for (const nlohmann::json& id :
         config.json().value("eos_token_id", nlohmann::json())) {  // a number iterates over itself
      if (!id.is_number_integer()) reject("eos_token_id in {} must hold whole numbers", whole.origin());
      if (id >= 0 && id < vocabulary) tokens.push_back(id.get<Token>());
    }
  }
}

Tokens read_suppressed_tokens(const ModelSource& source, int vocabulary) {
  Tokens tokens;
  for (const nlohmann::json& id :
       source.settings("generation_config.json").value("suppress_tokens", nlohmann::json())) {
    if (id.is_number() && id >= 0 && id < vocabulary) tokens.push_back(id.get<Token>());
  }
  return tokens;
}

[[noreturn]] void refuse_start_of_value() {
  throw Error(Fault::invalid,
              "the last message is continued, but no value of 'response_format' starts with it; for a new turn, set "
              "'continue_final_message' to false",
              "messages");
}

}  // namespace

struct TextFormat::Parts {
  Parts(const ModelSource& source, text::Tokenizer model_tokenizer)
      : tokenizer(std::move(model_tokenizer)),
        chat_template(source.chat_template()),
        writer(chat_template, tokenizer),
        call_style(writer.call_style()),
        grammars(tokenizer),
        sampling_defaults(read_sampling_defaults(source)) {
    if (const auto& markers = writer.markers()) {
      marker_tokens = std::make_shared<const text::MarkerTokens>(tokenizer, *markers, call_style.opener);
    }
  }

  // Whether a constrained reply must leave room for reasoning. It takes the template's word for that.
  bool may_reason_first(const std::optional<text::ReasoningForm>& reasoning) const {
    if (!reasoning || reasoning->start == text::ReasoningStart::closed) return false;
    return reasoning->start != text::ReasoningStart::undecided || writer.template_has_markers();
  }

  text::WrittenPrompt write(text::Conversation conversation, const ChatOptions& options, bool tool_examples) const {
    const std::string system_prompt = options.default_system_prompt.value_or("");
    if (!system_prompt.empty() && !conversation.has_system_message()) conversation.add_instructions(system_prompt);
    if (!options.instructions.empty()) conversation.add_instructions(options.instructions);
    if (!chat_template.has_tools()) conversation.spell_out_tools(tool_examples);
    return writer.write(std::move(conversation), options.prompt);
  }

  GrammarCache::Pointer json_grammar(const nlohmann::ordered_json& schema, const char* field, const Reserver& reserve,
                                     int tenant, text::Grammar::Reach reach = text::Grammar::Reach::whole_reply) {
    return grammars.get(
        tenant, fmt::format("json {} {}", static_cast<int>(reach), schema.dump()), field,
        [&](auto trie) { return std::make_shared<const text::Grammar>(schema, std::move(trie), reach, reserve); });
  }

  // Null when the model may write its calls as it likes.
  std::shared_ptr<const text::Grammar> call_grammar(const text::Conversation& conversation, const ChatOptions& options,
                                                    bool rules_out_text) {
    using enum text::Grammar::Reach;
    if (!rules_out_text && !chat_template.has_tools()) {
      // A model that was not taught tools often makes up arguments, so every tool is held to its parameters.
      try {
        return json_grammar(conversation.call_schema(call_style.arguments_key, nullptr), "tools", options.reserve,
                            options.tenant, named_objects);
      } catch (const Error& error) {
        // Only a strict tool has to have a schema that compiles.
        if (error.fault() != Fault::invalid) throw;
      }
    }
    if (!rules_out_text && !conversation.has_strict_tool()) return nullptr;
    text::Conversation narrowed = conversation;
    narrowed.keep_tools(options.allowed_tools);
    if (!rules_out_text) narrowed.keep_strict_tools();
    const auto* other_reply = options.tool_choice == ToolChoice::required ? nullptr : options.reply_schema;
    return json_grammar(narrowed.call_schema(call_style.arguments_key, other_reply), "tools", options.reserve,
                        options.tenant, rules_out_text ? whole_reply : named_objects);
  }

  // For a model that writes a call as one JSON object.
  void expect_json_calls(const text::Conversation& conversation, const ChatOptions& options,
                         text::ReplyGrammar& constraint, ChatPrompt& prompt) {
    const bool must_call = options.tool_choice == ToolChoice::required;
    const text::CallSyntax constrained = must_call ? text::CallSyntax::forced : text::CallSyntax::or_value;
    prompt.reply.calls.emplace(constraint.rules_out_text ? constrained : call_style.syntax, conversation.tool_names(),
                               options.parallel_tool_calls);
    constraint.grammar = call_grammar(conversation, options, constraint.rules_out_text);
    if (!chat_template.has_tools() && !constraint.rules_out_text && !sampling_defaults.temperature) {
      prompt.temperature = kUntaughtToolsTemperature;
    }
  }

  // For a model that has a notation. The parser and the grammar get equal readers.
  void expect_notation(text::Conversation conversation, const ChatOptions& options, bool starts_in_content,
                       text::ReplyGrammar& constraint, ChatPrompt& prompt) {
    using Demand = text::CallReader::Demand;
    Demand demand = constraint.rules_out_text ? Demand::call_or_value : Demand::nothing;
    if (options.tool_choice == ToolChoice::required) demand = Demand::call;
    conversation.keep_tools(options.allowed_tools);
    const auto tools = std::make_shared<const text::CallableTools>(conversation.tools(), constraint.rules_out_text);
    text::CallReader reader(*call_style.notation, tools, demand);
    if (starts_in_content) reader.start_in_content();
    prompt.reply.notation.emplace(reader, options.parallel_tool_calls);
    if (!constraint.rules_out_text && !conversation.has_strict_tool()) return;

    const nlohmann::ordered_json content = demand == Demand::call_or_value ? *options.reply_schema : nullptr;
    std::string description = fmt::format("notation {} {} {} {}", static_cast<int>(demand), starts_in_content,
                                          conversation.tools().dump(), content.dump());
    if (!constraint.rules_out_text) conversation.keep_strict_tools();
    if (call_style.sorts_keys) conversation.sort_parameters();
    constraint.grammar = grammars.get(options.tenant, std::move(description), "tools", [&](auto trie) {
      const nlohmann::ordered_json calls = tools->empty() ? nullptr : conversation.call_schema("arguments", nullptr);
      return std::make_shared<const text::Grammar>(reader, calls, content, std::move(trie), options.reserve);
    });
  }

  text::Tokenizer tokenizer;
  text::ChatTemplate chat_template;
  text::PromptWriter writer;
  const text::CallStyle& call_style;
  GrammarCache grammars;
  ModelDefaults sampling_defaults;
  std::shared_ptr<const text::MarkerTokens> marker_tokens;  // null for a model that does not reason
  Tokens end_tokens;
  Tokens suppressed_tokens;
};

TextFormat::TextFormat(const ModelSource& source, text::Tokenizer tokenizer, int vocabulary)
    : parts_(std::make_unique<Parts>(source, std::move(tokenizer))) {
  if (parts_->chat_template.is_plain())
    spdlog::info("{} has no chat template: chats use the plain one", source.path().native());
  Tokens& ends = parts_->end_tokens;
  for (const char* file : {"config.json", "generation_config.json"}) add_end_tokens(source, file, vocabulary, ends);
  const std::optional<Token> eos = parts_->tokenizer.find(parts_->chat_template.special_token("eos_token"));
  if (eos && *eos < vocabulary) ends.push_back(*eos);
  for (const std::string_view spelling : parts_->call_style.end_tokens) {
    const std::optional<Token> end = parts_->tokenizer.find(spelling);
    if (end && *end < vocabulary) ends.push_back(*end);
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  parts_->suppressed_tokens = read_suppressed_tokens(source, vocabulary);
}

TextFormat::~TextFormat() = default;

const Tokens& TextFormat::end_tokens() const { return parts_->end_tokens; }

const Tokens& TextFormat::suppressed_tokens() const { return parts_->suppressed_tokens; }

const ModelDefaults& TextFormat::sampling_defaults() const { return parts_->sampling_defaults; }

ChatPrompt TextFormat::chat(std::span<const text::Message> messages, const ChatOptions& options) const {
  // They teach the choice between a call and words, which only a free reply has.
  const bool wants_examples = !options.tools.empty() && !parts_->chat_template.has_tools() &&
                              options.tool_choice == ToolChoice::automatic && options.reply_schema == nullptr;
  if (wants_examples) {
    ChatPrompt prompt = chat(messages, options, /*tool_examples=*/true);
    if (!options.context || std::ssize(prompt.tokens) + kRoomBesideExamples <= *options.context) return prompt;
  }
  return chat(messages, options, /*tool_examples=*/false);
}

ChatPrompt TextFormat::chat(std::span<const text::Message> messages, const ChatOptions& options,
                            bool tool_examples) const {
  const text::CallStyle& style = parts_->call_style;
  text::Conversation conversation(messages, options.tools);
  if (options.tool_choice == ToolChoice::none) conversation.drop_tools();
  const bool must_call = options.tool_choice == ToolChoice::required;
  // Where no grammar keeps the model from the other tools, it is not told of them.
  if (!must_call) conversation.keep_tools(options.allowed_tools);

  ChatPrompt prompt{.stop = parts_->chat_template.stop_strings()};
  const auto value_grammar =
      options.reply_schema ? grammar(*options.reply_schema, options.reserve, options.tenant) : nullptr;
  text::ReplyGrammar constraint{.grammar = value_grammar, .rules_out_text = must_call || value_grammar};
  const bool has_tools = !conversation.tools().empty();
  if (must_call && !has_tools) throw Error(Fault::invalid, "'tool_choice' needs 'tools'", "tool_choice");
  prompt.reply.may_call = has_tools;
  prompt.allows_stop = !(has_tools && constraint.rules_out_text);
  if (has_tools && style.notation == nullptr) parts_->expect_json_calls(conversation, options, constraint, prompt);

  text::Conversation toolbox = conversation.without_messages();
  text::WrittenPrompt written = parts_->write(std::move(conversation), options, tool_examples);
  if (style.notation != nullptr && (has_tools || style.notation->frames_content())) {
    // In such a notation, a call is a message of its own.
    const bool ends_message = written.is_within_content && must_call && style.notation->frames_content();
    if (ends_message) written.text.append(style.end_of_message).append(style.start_of_message);
    parts_->expect_notation(std::move(toolbox), options, written.is_within_content && !ends_message, constraint,
                            prompt);
  }
  prompt.reply.reasoning = written.reasoning;
  if (prompt.reply.reasoning && has_tools && style.notation != nullptr) {
    prompt.reply.reasoning->call_token = style.notation->call_token();
  }
  prompt.starts_text = written.begun.empty() && !(written.reasoning && written.reasoning->is_resumed());
  if (parts_->may_reason_first(written.reasoning)) {
    constraint.marker_tokens = parts_->marker_tokens;
    if (must_call) constraint.call_opener = style.opener;
  } else if (must_call) {
    written.text += style.opener;
  }
  if (value_grammar && !must_call && !written.begun.empty()) {
    // The reply is the rest of a value, which no call can be told from.
    prompt.reply = {.reasoning = written.reasoning};
    constraint.grammar = value_grammar;
    constraint.begun = text::state_after(value_grammar, parts_->tokenizer, written.begun);
    if (!constraint.begun) refuse_start_of_value();
  }
  if (constraint.grammar) prompt.grammar = std::move(constraint);
  // A model's own template writes the start token. The plain one cannot know it.
  prompt.tokens = parts_->tokenizer.encode_marked(written.text, /*add_special=*/parts_->chat_template.is_plain());
  prompt.resume_hints = resume_hints_of(messages, prompt.tokens, parts_->tokenizer);
  return prompt;
}

ChatPrompt TextFormat::new_turn(const std::vector<text::Message>& messages, ChatOptions options) const {
  options.prompt.continue_final_message = false;
  return chat(messages, options);
}

InfillPrompt TextFormat::fill_in_middle(std::string_view prefix, std::string_view suffix) const {
  const text::Tokenizer& tokenizer = parts_->tokenizer;
  // StarCoder's spelling, SantaCoder's and Qwen's.
  for (const char* spelling : {"<fim_{}>", "<fim-{}>", "<|fim_{}|>"}) {
    const auto marker = [&](const char* part) { return tokenizer.find(fmt::format(fmt::runtime(spelling), part)); };
    const std::optional<Token> before = marker("prefix"), after = marker("suffix"), middle = marker("middle");
    if (!before || !after || !middle) continue;
    InfillPrompt prompt{.end_tokens = {*before, *after, *middle}};
    for (const auto& [token, text] : {std::pair(*before, prefix), std::pair(*after, suffix)}) {
      const Tokens tokens = tokenizer.encode(text, {.add_special = false, .parse_special = false});
      prompt.tokens.push_back(token);
      prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    }
    prompt.tokens.push_back(*middle);
    for (const std::optional<Token> end : {marker("pad"), tokenizer.find("<|endoftext|>"), tokenizer.find("<file_sep>"),
                                           tokenizer.find("<|file_sep|>")}) {
      if (end) prompt.end_tokens.push_back(*end);
    }
    return prompt;
  }
  throw Error(Fault::invalid, "'suffix' needs a model with fill-in-the-middle tokens, and this one has none", "suffix");
}

std::shared_ptr<const text::Grammar> TextFormat::grammar(const nlohmann::ordered_json& schema, const Reserver& reserve,
                                                         int tenant) const {
  return parts_->json_grammar(schema, "response_format", reserve, tenant);
}

}  // namespace quire::runtime
