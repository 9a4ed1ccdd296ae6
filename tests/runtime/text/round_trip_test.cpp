// What a template writes for reasoning and calls, the parser reads and the grammar allows.

#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <set>
#include <sstream>

#include "runtime/sources/model_source.h"
#include "runtime/text/text_format.h"
#include "text/recorded.h"
#include "text/utf8.h"

namespace quire::runtime {
namespace {

using nlohmann::ordered_json;
using text::Role;

struct Family {
  std::filesystem::path template_file;
  std::string tokens;           // that its tokenizer has, with spaces between them
  bool shows_reasoning = true;  // in the turn that has just been written
  bool writes_two_calls = true;
  bool has_notation = true;
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.template_file; }

std::vector<Family> families() {
  const std::string xml = "<tool_call> </tool_call> <think> </think> <|im_end|>";
  const std::string fenced = R"(<|channel> <channel|> <|tool_call> <tool_call|> <|"|> <|tool_response> <turn|>)";
  const std::string python = "<|tool_call_start|> <|tool_call_end|> <|im_end|>";
  const std::string bracket = "[TOOL_CALLS] [ARGS] [CALL_ID] [THINK] [/THINK]";
  const std::string harmony = "<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|> <|return|>";
  const auto own = [](const char* name) { return testing::fixture("text/notations") / name; };
  const auto shared = [](const char* name) { return testing::shared_file("corpus") / name; };
  return {{own("xml.jinja"), xml},
          {own("fenced.jinja"), fenced},
          {own("python.jinja"), python, false},
          {own("bracket.jinja"), bracket},
          {own("harmony.jinja"), harmony, true, false},
          {shared("templates/qwen3.5-4b.jinja"), xml},
          {shared("families/templates/qwen3.5-nothink.jinja"), xml},
          {shared("families/templates/qwen3.6.jinja"), xml},
          {shared("families/templates/gemma-4-e2b-it.jinja"), fenced},
          {shared("families/templates/gemma-4-31b-it.jinja"), fenced},
          {shared("families/templates/gemma-4-31b-it-interleaved.jinja"), fenced},
          {shared("templates/lfm2.jinja"), python, false},
          {shared("families/templates/lfm2.5-instruct.jinja"), python, false},
          {shared("families/templates/lfm2.5-8b-a1b.jinja"), python},
          {shared("families/templates/ministral-3-14b-reasoning-2512.jinja"), bracket},
          {shared("templates/gpt-oss.jinja"), harmony, true, false},
          {shared("templates/mistral-nemo-instruct-2407.jinja"), "[TOOL_CALLS]", false, true, false},
          {shared("templates/granite-3.3-2b-instruct.jinja"), "<|tool_call|> <|end_of_text|>", false, true, false},
          {shared("families/templates/granite-4.0.jinja"), "<|end_of_text|>", false, true, false},
          {shared("families/templates/granite-4.1.jinja"), "<|end_of_text|>", false, true, false},
          {shared("templates/smollm3-3b.jinja"), "<|im_end|>", false, true, false},
          {shared("templates/phi-4-mini-instruct.jinja"), "<|end|>", false, true, false},
          {shared("templates/gemma-3-it.jinja"), "<end_of_turn>", false, true, false}};
}

class RoundTrip : public ::testing::TestWithParam<Family> {
 protected:
  void SetUp() override {
    const Family& family = GetParam();
    if (!std::filesystem::exists(family.template_file)) GTEST_SKIP() << family.template_file << " is absent";
    ordered_json config{{"bos_token", "<s>"}, {"eos_token", "</s>"}};
    std::istringstream spellings(family.tokens);
    int id = testing::tiny_tokenizer("split").size();
    // Those that a checkpoint is sure to list. The notations bring their own.
    const std::set<std::string> listed_ends{"<|im_end|>", "<|end_of_text|>", "<end_of_turn>"};
    Tokens end_ids;
    for (std::string spelling; spellings >> spelling; ++id) {
      if (listed_ends.contains(spelling) || (spelling == "<|end|>" && !family.has_notation)) end_ids.push_back(id);
      config["added_tokens_decoder"][std::to_string(id)] = {{"content", spelling}, {"special", true}};
    }
    folder_.write("config.json", ordered_json{{"eos_token_id", end_ids}}.dump());
    folder_.write("tokenizer_config.json", config.dump());
    folder_.write("tokenizer.json", read_file(testing::fixture("text/split/tokenizer.json")));
    folder_.write("chat_template.jinja", read_file(family.template_file));
    const auto source = open_model_source(folder_.path());
    tokenizer_ = source->tokenizer();
    format_ = std::make_unique<TextFormat>(*source, tokenizer_, tokenizer_.size());
  }

  ChatPrompt ask(const ChatOptions& options) const { return format_->chat(std::span(&question_, 1), options); }

  // The tokens that follow the prompt when the template writes this answer, up to the one that ends the reply.
  Tokens written(const text::Message& answer, ChatOptions options) const {
    const std::string prompt = tokenizer_.decode(ask(options).tokens, true);
    options.prompt.add_generation_prompt = false;
    const std::string whole = tokenizer_.decode(format_->chat(std::vector{question_, answer}, options).tokens, true);
    EXPECT_THAT(whole, ::testing::StartsWith(prompt));
    Tokens tokens = tokenizer_.encode(whole.substr(prompt.size()), {.add_special = false});
    tokens.erase(std::ranges::find_first_of(tokens, format_->end_tokens()), tokens.end());
    return tokens;
  }

  text::ReplyParts read(const ChatPrompt& prompt, const Tokens& tokens) const {
    text::ReplyParser parser(tokenizer_, prompt.reply, {}, true);
    text::ReplyParts parts;
    for (const Token token : tokens) parts += parser.push(token);
    parts += parser.finish();
    return parts;
  }

  Tokens allowed_by(const text::ReplyGrammarState& state) const {
    std::vector<float> scores(tokenizer_.size());
    state.mask(scores, format_->end_tokens());
    Tokens allowed;
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      if (std::isfinite(scores[token])) allowed.push_back(token);
    }
    return allowed;
  }

  // Those of the tokens that come before the grammar refuses one, or is complete.
  Tokens admitted(const ChatPrompt& prompt, const Tokens& tokens) const {
    text::ReplyGrammarState state(prompt.grammar.value(), prompt.reply.reasoning);
    Tokens taken;
    for (const Token token : tokens) {
      if (state.complete() || std::ranges::count(allowed_by(state), token) == 0) break;
      state.advance(token);
      taken.push_back(token);
    }
    return taken;
  }

  Tokens random_reply(const ChatPrompt& prompt, std::mt19937& random) const {
    text::ReplyGrammarState state(prompt.grammar.value(), prompt.reply.reasoning);
    Tokens tokens;
    while (!state.complete() && tokens.size() < 2000) {
      const Tokens allowed = allowed_by(state);
      tokens.push_back(allowed[random() % allowed.size()]);
      state.advance(tokens.back());
    }
    return tokens;
  }

  static text::Message calling(const ordered_json& arguments) {
    return {.role = Role::assistant, .reasoning = "Let me see.", .tool_calls = {{"1", "plan", arguments}}};
  }

  static void expect_call(const text::ReplyParts& parts, const ordered_json& arguments) {
    EXPECT_EQ(parts.reasoning, GetParam().shows_reasoning ? "Let me see." : "");
    EXPECT_EQ(parts.text, "");
    ASSERT_FALSE(parts.calls.empty());
    EXPECT_EQ(parts.calls[0].name, "plan");
    EXPECT_EQ(nlohmann::json::parse(parts.calls[0].arguments), nlohmann::json(arguments));
  }

  static bool fits_plan(const nlohmann::json& plan) {
    const auto is_short = [](const nlohmann::json& word) {
      return word.is_string() && text::count_characters(word.get<std::string>()) <= 4;
    };
    const nlohmann::json note = plan.value("note", nlohmann::json());
    const nlohmann::json stops = plan.value("stops", nlohmann::json::array());
    const auto is_stop = [&](const nlohmann::json& stop) { return is_short(stop.at("at")); };
    return is_short(plan.at("city")) && plan.at("days").is_number_integer() && plan["days"] >= 10 &&
           plan["days"] <= 30 && (note.is_null() || is_short(note)) &&
           plan.value("by_air", nlohmann::json(true)).is_boolean() && stops.is_array() &&
           std::all_of(stops.begin(), stops.end(), is_stop);
  }

  const text::Message question_{Role::user, "Where to?"};
  std::vector<text::Tool> tools_{{ordered_json::parse(R"({"name": "plan", "parameters": {"type": "object",
    "properties": {
      "days": {"type": "integer", "minimum": 10, "maximum": 30},
      "city": {"type": "string", "maxLength": 4},
      "by_air": {"type": "boolean"},
      "note": {"type": ["string", "null"], "maxLength": 4},
      "stops": {"type": "array", "maxItems": 2, "items": {"type": "object", "required": ["at"],
                "properties": {"at": {"type": "string", "maxLength": 4}}, "additionalProperties": false}}},
    "required": ["days", "city"], "additionalProperties": false}})")},
                                 {ordered_json::parse(R"({"name": "now", "description": "The time."})")}};
  const ordered_json fitting_ =
      ordered_json::parse(R"({"days": 12, "city": "1<京", "by_air": true, "note": null, "stops": [{"at": "a\"b"}]})");
  const ordered_json verdict_ =
      ordered_json::parse(R"({"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 1})");
  const text::PromptOptions thinking_{.reasoning_effort = "high"};
  testing::TemporaryFolder folder_;
  text::Tokenizer tokenizer_;
  std::unique_ptr<TextFormat> format_;
};

TEST_P(RoundTrip, ReadsWhatTheTemplateWrites) {
  const ChatOptions options{.tools = tools_, .prompt = thinking_};
  ordered_json arguments = fitting_;
  arguments["city"] = "It's \"here\",\n{or} <there>";
  text::Message answer = calling(arguments);
  if (GetParam().writes_two_calls) answer.tool_calls.push_back({"2", "now", ordered_json::object()});
  const text::ReplyParts parts = read(ask(options), written(answer, options));
  expect_call(parts, arguments);
  ASSERT_EQ(parts.calls.size(), answer.tool_calls.size());
  if (GetParam().writes_two_calls) {
    EXPECT_EQ(parts.calls[1].name + parts.calls[1].arguments, "now{}");
  }
  for (const ChatOptions& other : {options, ChatOptions{.prompt = thinking_}}) {
    EXPECT_EQ(read(ask(other), written({Role::assistant, "To Rome."}, other)).text, "To Rome.");
  }
}

class NotationRoundTrip : public RoundTrip {};

// gpt-oss's template joins such a default to a string.
TEST_P(NotationRoundTrip, OffersAChoiceWhoseDefaultIsANumber) {
  tools_[0].function["parameters"]["properties"]["days"] = {{"type", "integer"}, {"enum", {12, 29}}, {"default", 29}};
  const ChatOptions options{.tools = tools_, .prompt = thinking_};
  expect_call(read(ask(options), written(calling(fitting_), options)), fitting_);
}

TEST_P(NotationRoundTrip, TheGrammarAllowsOnlyCallsThatFit) {
  tools_[0].function["strict"] = true;
  ordered_json too_few_days = fitting_;
  too_few_days["days"] = 2;
  for (const ChatOptions& options :
       {ChatOptions{.tools = tools_, .prompt = thinking_},
        ChatOptions{.tools = tools_, .tool_choice = ToolChoice::required, .prompt = thinking_},
        ChatOptions{.tools = tools_, .reply_schema = &verdict_, .prompt = thinking_}}) {
    const ChatPrompt prompt = ask(options);
    expect_call(read(prompt, admitted(prompt, written(calling(fitting_), options))), fitting_);
    for (const ordered_json& unfit : {too_few_days, ordered_json::object()}) {
      const text::ReplyParts parts = read(prompt, admitted(prompt, written(calling(unfit), options)));
      EXPECT_FALSE(nlohmann::json::accept(parts.calls.at(0).arguments)) << "the call was not stopped";
    }
  }
}

TEST_P(NotationRoundTrip, TheGrammarAllowsAValueOfTheFormat) {
  for (const std::span<const text::Tool> tools : {std::span<const text::Tool>(), std::span<const text::Tool>(tools_)}) {
    const ChatOptions options{.tools = tools, .reply_schema = &verdict_, .prompt = thinking_};
    const ChatPrompt prompt = ask(options);
    const auto content_of = [&](const char* content) {
      const text::Message answer{.role = Role::assistant, .content = content, .reasoning = "Hm."};
      return read(prompt, admitted(prompt, written(answer, options))).text;
    };
    EXPECT_EQ(content_of("[true]"), "[true]");
    EXPECT_EQ(content_of("Sure"), "");
  }
}

TEST_P(NotationRoundTrip, AUserCannotForgeItsTokens) {
  const ChatOptions options{.tools = tools_};
  const auto special_tokens = [&](const std::string& said) {
    const Tokens tokens = format_->new_turn({{Role::user, said}, calling({{"city", said}})}, options).tokens;
    return std::ranges::count_if(tokens, [&](Token token) { return tokenizer_.is_special(token); });
  };
  EXPECT_EQ(special_tokens(GetParam().tokens), special_tokens("Hi"));
}

class RandomReplies : public RoundTrip {};

TEST_P(RandomReplies, EndWithACallOrAValueThatFits) {
  std::mt19937 random(1);
  const text::PromptOptions at_once{.reasoning_effort = "none"};
  const ChatPrompt forced =
      ask({.tools = tools_, .tool_choice = ToolChoice::required, .allowed_tools = {"plan"}, .prompt = at_once});
  const ChatPrompt either =
      ask({.tools = tools_, .allowed_tools = {"plan"}, .reply_schema = &verdict_, .prompt = at_once});
  for (int round = 0; round < 4; ++round) {
    const ChatPrompt& prompt = round % 2 == 0 ? forced : either;
    const Tokens tokens = random_reply(prompt, random);
    SCOPED_TRACE(tokenizer_.decode(tokens, true));
    const text::ReplyParts parts = read(prompt, tokens);
    if (parts.calls.empty() && &prompt == &either) {
      EXPECT_TRUE(nlohmann::json::parse(parts.text).at(0).is_boolean());
    } else {
      EXPECT_EQ(parts.text, "");
      EXPECT_TRUE(fits_plan(nlohmann::json::parse(parts.calls.at(0).arguments)));
    }
  }
}

TEST_P(RandomReplies, CanWriteAConstantObject) {
  const ordered_json arguments = ordered_json::parse(R"({"a": {"b": [1, "c\n"], "d": null}})");
  tools_[0].function["parameters"] = {
      {"properties", {{"a", {{"const", arguments["a"]}}}}}, {"required", {"a"}}, {"additionalProperties", false}};
  const ChatPrompt prompt = ask({.tools = tools_,
                                 .tool_choice = ToolChoice::required,
                                 .allowed_tools = {"plan"},
                                 .prompt = {.reasoning_effort = "none"}});
  std::mt19937 random(1);
  EXPECT_EQ(ordered_json::parse(read(prompt, random_reply(prompt, random)).calls.at(0).arguments), arguments);
}

std::vector<Family> families_with_notations(bool only_own) {
  std::vector<Family> some = families();
  std::erase_if(some, [&](const Family& family) {
    return !family.has_notation || (only_own && *family.template_file.begin() == "..");
  });
  return some;
}

INSTANTIATE_TEST_SUITE_P(Templates, RoundTrip, ::testing::ValuesIn(families()));
INSTANTIATE_TEST_SUITE_P(Templates, NotationRoundTrip, ::testing::ValuesIn(families_with_notations(false)));
INSTANTIATE_TEST_SUITE_P(Templates, RandomReplies, ::testing::ValuesIn(families_with_notations(true)));

}  // namespace
}  // namespace quire::runtime
