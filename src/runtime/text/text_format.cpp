#include "runtime/text/text_format.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <tuple>

#include "base/error.h"
#include "runtime/text/resume_hints.h"
#include "runtime/text/sampling_defaults.h"
#include "text/chat/chat_template.h"
#include "text/chat/conversation.h"
#include "text/grammar/token_trie.h"

namespace quire::runtime {
namespace {

constexpr int kRoomBesideExamples = 256;  // tokens, for the reply
// A model that knows tools only from our own prompt loses the form of a call at OpenAI's default of 1.
constexpr float kUntaughtToolsTemperature = 0.2F;
constexpr std::size_t kCachedGrammars = 8;
constexpr Bytes kMostCachedRuleBytes = kMiB;  // of each; no request answers for a cached grammar's memory

// How a model was taught to write a tool call.
struct CallStyle {
  text::CallSyntax syntax = text::CallSyntax::bare;
  std::string opener;  // what comes before the call's object
  std::string arguments_key = "arguments";
  bool short_ids = false;
};

CallStyle call_style_of(const text::ChatTemplate& chat_template, const text::Tokenizer& tokenizer) {
  if (!chat_template.has_tools()) return {};
  if (chat_template.mentions("<tool_call>")) {
    // A special token leaves no text to look for.
    const bool is_hidden = tokenizer.is_special(tokenizer.find("<tool_call>").value_or(-1));
    return {is_hidden ? text::CallSyntax::bare : text::CallSyntax::tagged, "<tool_call>\n"};
  }
  if (chat_template.mentions("[TOOL_CALLS]")) return {.opener = "[TOOL_CALLS][", .short_ids = true};
  return {.arguments_key = chat_template.mentions(R"("parameters": )") ? "parameters" : "arguments"};
}

void add_end_tokens(const ModelSource& source, const char* file, int vocabulary, Tokens& tokens) {
  const nlohmann::json ids = source.settings(file).value("eos_token_id", nlohmann::json());
  for (const nlohmann::json& id : ids) {  // a number iterates over itself
    if (!id.is_number_integer()) reject("eos_token_id in {} must hold whole numbers", (source.path() / file).native());
    if (id >= 0 && id < vocabulary) tokens.push_back(id.get<Token>());
  }
}

[[noreturn]] void refuse_start_of_value() {
  throw Error(Fault::invalid,
              "the last message is continued, but no value of 'response_format' starts with it; for a new turn, set "
              "'continue_final_message' to false",
              "messages");
}

// The grammars that were used last, over one trie that the first of them builds.
class GrammarCache {
 public:
  explicit GrammarCache(text::Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  std::shared_ptr<const text::Grammar> get(const nlohmann::ordered_json& schema, const char* field,
                                           const Reserver& reserve, int tenant,
                                           text::Grammar::Reach reach = text::Grammar::Reach::whole_reply) {
    Key key{tenant, schema.dump(), reach};
    std::unique_lock lock(mutex_);
    if (const auto known = std::ranges::find(entries_, key, &Entry::first); known != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, known);
      return known->second;
    }
    if (!trie_) trie_ = std::make_shared<const text::TokenTrie>(tokenizer_);
    std::shared_ptr<const text::TokenTrie> trie = trie_;
    lock.unlock();
    std::shared_ptr<const text::Grammar> grammar;
    try {
      grammar = std::make_shared<const text::Grammar>(schema, std::move(trie), reach, reserve);
    } catch (const Error& error) {
      throw Error(error.fault(), error.what(), field);
    }
    if (grammar->rule_bytes() > kMostCachedRuleBytes) return grammar;
    lock.lock();
    entries_.emplace_front(std::move(key), grammar);
    if (entries_.size() > kCachedGrammars) entries_.pop_back();
    return grammar;
  }

 private:
  using Key = std::tuple<int, std::string, text::Grammar::Reach>;  // tenant, schema, reach
  using Entry = std::pair<Key, std::shared_ptr<const text::Grammar>>;

  text::Tokenizer tokenizer_;
  std::mutex mutex_;
  std::shared_ptr<const text::TokenTrie> trie_;
  std::list<Entry> entries_;  // the latest first
};

}  // namespace

struct TextFormat::Parts {
  Parts(const ModelSource& source, text::Tokenizer model_tokenizer)
      : tokenizer(std::move(model_tokenizer)),
        chat_template(source.chat_template()),
        writer(chat_template, tokenizer),
        call_style(call_style_of(chat_template, tokenizer)),
        grammars(tokenizer),
        sampling_defaults(read_sampling_defaults(source)) {
    if (const auto& markers = writer.markers()) {
      marker_tokens = std::make_shared<const text::MarkerTokens>(tokenizer, *markers, call_style.opener);
    }
  }

  // Whether a constrained reply must leave room for reasoning. Models that never reason may share the tokenizer of
  // those that do, so it takes the template's word.
  bool may_reason_first(const std::optional<text::ReasoningForm>& reasoning) const {
    if (!reasoning || reasoning->start == text::ReasoningStart::closed) return false;
    return reasoning->start != text::ReasoningStart::undecided || chat_template.mentions(reasoning->markers.opening) ||
           chat_template.mentions(reasoning->markers.closing);
  }

  text::WrittenPrompt write(text::Conversation conversation, const ChatOptions& options, bool tool_examples) const {
    const std::string system_prompt = options.default_system_prompt.value_or("");
    if (!system_prompt.empty() && !conversation.has_system_message()) conversation.add_instructions(system_prompt);
    if (!options.instructions.empty()) conversation.add_instructions(options.instructions);
    if (!chat_template.has_tools()) conversation.spell_out_tools(tool_examples);
    if (call_style.short_ids) conversation.shorten_call_ids();
    return writer.write(std::move(conversation), options.prompt);
  }

  // Null when the model may write its calls as it likes.
  std::shared_ptr<const text::Grammar> call_grammar(const text::Conversation& conversation, const ChatOptions& options,
                                                    bool rules_out_text) {
    using enum text::Grammar::Reach;
    if (!rules_out_text && !chat_template.has_tools()) {
      // A model that was not taught tools often makes up arguments, so every tool is held to its parameters.
      try {
        return grammars.get(conversation.call_schema(call_style.arguments_key, nullptr), "tools", options.reserve,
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
    return grammars.get(narrowed.call_schema(call_style.arguments_key, other_reply), "tools", options.reserve,
                        options.tenant, rules_out_text ? whole_reply : named_objects);
  }

  text::Tokenizer tokenizer;
  text::ChatTemplate chat_template;
  text::PromptWriter writer;
  CallStyle call_style;
  GrammarCache grammars;
  ModelDefaults sampling_defaults;
  std::shared_ptr<const text::MarkerTokens> marker_tokens;  // null for a model that does not reason
  Tokens end_tokens;
};

TextFormat::TextFormat(const ModelSource& source, text::Tokenizer tokenizer, int vocabulary)
    : parts_(std::make_unique<Parts>(source, std::move(tokenizer))) {
  if (parts_->chat_template.is_plain())
    spdlog::info("{} has no chat template: chats use the plain one", source.path().native());
  Tokens& ends = parts_->end_tokens;
  for (const char* file : {"config.json", "generation_config.json"}) add_end_tokens(source, file, vocabulary, ends);
  const std::optional<Token> eos = parts_->tokenizer.find(parts_->chat_template.special_token("eos_token"));
  if (eos && *eos < vocabulary) ends.push_back(*eos);
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
}

TextFormat::~TextFormat() = default;

const Tokens& TextFormat::end_tokens() const { return parts_->end_tokens; }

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
  const CallStyle& style = parts_->call_style;
  text::Conversation conversation(messages, options.tools);
  if (options.tool_choice == ToolChoice::none) conversation.drop_tools();
  const bool must_call = options.tool_choice == ToolChoice::required;
  // Where no grammar keeps the model from the other tools, it is not told of them.
  if (!must_call) conversation.keep_tools(options.allowed_tools);

  ChatPrompt prompt{.stop = parts_->chat_template.stop_strings()};
  const auto value_grammar =
      options.reply_schema ? grammar(*options.reply_schema, options.reserve, options.tenant) : nullptr;
  text::ReplyGrammar constraint{.grammar = value_grammar, .rules_out_text = must_call || value_grammar};
  if (std::vector<std::string> names = conversation.tool_names(); !names.empty()) {
    const text::CallSyntax constrained = must_call ? text::CallSyntax::forced : text::CallSyntax::or_value;
    prompt.reply.calls.emplace(constraint.rules_out_text ? constrained : style.syntax, std::move(names),
                               options.parallel_tool_calls);
    prompt.allows_stop = !constraint.rules_out_text;
    constraint.grammar = parts_->call_grammar(conversation, options, constraint.rules_out_text);
    if (!parts_->chat_template.has_tools() && !constraint.rules_out_text && !parts_->sampling_defaults.temperature) {
      prompt.temperature = kUntaughtToolsTemperature;
    }
  } else if (must_call) {
    throw Error(Fault::invalid, "'tool_choice' needs 'tools'", "tool_choice");
  }

  text::WrittenPrompt written = parts_->write(std::move(conversation), options, tool_examples);
  prompt.reply.reasoning = written.reasoning;
  prompt.starts_text = written.begun.empty() && !(written.reasoning && written.reasoning->is_resumed());
  if (parts_->may_reason_first(written.reasoning)) {
    constraint.marker_tokens = parts_->marker_tokens;
    if (must_call) constraint.call_opener = style.opener;
  } else if (must_call) {
    written.text += style.opener;
  }
  if (value_grammar && !must_call && !written.begun.empty()) {
    // The reply is the rest of a value, which no call can be told from.
    prompt.reply.calls.reset();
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
  return parts_->grammars.get(schema, "response_format", reserve, tenant);
}

}  // namespace quire::runtime
