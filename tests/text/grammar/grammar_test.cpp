#include "text/grammar/grammar.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <thread>

#include "support/errors.h"
#include "text/grammar/schema/matcher.h"
#include "text/grammar/token_trie.h"
#include "text/recorded.h"

namespace quire::text {
namespace {

using nlohmann::ordered_json;

class GrammarTest : public ::testing::Test {
 protected:
  std::shared_ptr<const Grammar> compile(const ordered_json& schema) const {
    return std::make_shared<const Grammar>(schema, trie_);
  }
  std::shared_ptr<const Grammar> compile_text(const std::string& schema) const {
    return compile(ordered_json::parse(schema));
  }

  Tokens allowed(const GrammarState& state) const {
    std::vector<float> scores(tokenizer_.size() + 70);  // models pad their vocabularies
    state.mask(scores, {&end_, 1});
    Tokens tokens;
    for (Token token = 0; token < std::ssize(scores); ++token) {
      if (std::isfinite(scores[token])) tokens.push_back(token);
    }
    return tokens;
  }

  bool can_write(const std::shared_ptr<const Grammar>& grammar, const std::string& text) const {
    GrammarState state(grammar);
    for (const Token token : tokenizer_.encode(text + "</s>")) {
      if (!std::ranges::binary_search(allowed(state), token)) return false;
      state.advance(token);
    }
    return true;
  }

  // A byte at a time, with no trie, shortcut or cache.
  Tokens allowed_slowly(const schema::Rules& rules, const schema::Readings& readings) const {
    Tokens tokens;
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      const bool fits = !tokenizer_.is_special(token) && !after_token(rules, readings, token).empty();
      if (token == end_ ? schema::is_whole(rules, readings) : fits) tokens.push_back(token);
    }
    return tokens;
  }

  schema::Readings after_token(const schema::Rules& rules, schema::Readings readings, Token token) const {
    for (const char byte : tokenizer_.bytes_of(token)) readings = schema::after_byte(rules, readings, byte);
    return readings;
  }

  Tokenizer tokenizer_ = testing::tiny_tokenizer("bytes");
  std::shared_ptr<const TokenTrie> trie_ = std::make_shared<const TokenTrie>(tokenizer_);
  Token end_ = tokenizer_.encode("</s>").at(0);
};

TEST_F(GrammarTest, AllowsWhatTheSchemaDoes) {
  for (const auto& example : testing::recorded("schemas.json")) {
    const auto grammar = compile(example["schema"]);
    for (const std::string text : example["allowed"]) EXPECT_TRUE(can_write(grammar, text)) << text;
    for (const std::string text : example["refused"]) EXPECT_FALSE(can_write(grammar, text)) << text;
  }
}

TEST_F(GrammarTest, RandomRepliesNeverMeetADeadEnd) {
  std::mt19937 random(1);
  for (const auto& example : testing::recorded("schemas.json")) {
    const auto grammar = compile(example["schema"]);
    schema::Allowance allowance;
    const schema::Rules rules = schema::compile_schema(example["schema"], allowance);
    for (int reply = 0; reply < 3; ++reply) {
      GrammarState state(grammar);
      schema::Readings readings = schema::before_text();
      Tokens written;
      while (written.size() < 40 && !state.complete()) {
        const Tokens choices = allowed(state);
        ASSERT_EQ(choices, allowed_slowly(rules, readings)) << tokenizer_.decode(written, false);
        written.push_back(choices[random() % choices.size()]);
        if (written.back() == end_) break;
        state.advance(written.back());
        readings = after_token(rules, readings, written.back());
      }
      if (!state.complete()) continue;
      EXPECT_EQ(allowed(state), Tokens{end_});
      std::string bytes;
      for (const Token token : written) bytes += tokenizer_.bytes_of(token);
      EXPECT_TRUE(ordered_json::accept(bytes)) << bytes;
    }
  }
}

TEST_F(GrammarTest, OneSchemaHasRoomForTheLargestFormats) {
  ordered_json items;
  for (const char* format : {"uri", "uri-reference", "email", "hostname", "ipvanyaddress", "date-time", "uuid"}) {
    items.push_back({{"type", "string"}, {"format", format}});
  }
  EXPECT_TRUE(can_write(compile({{"prefixItems", items}}), R"(["http://a"])"));
}

TEST_F(GrammarTest, InFreeTextOnlyANamedObjectIsConstrained) {
  const auto schema = ordered_json::parse(
      R"({"properties": {"name": {"const": "f"}, "n": {"type": "integer"}}, "required": ["name", "n"]})");
  const auto grammar = std::make_shared<const Grammar>(schema, trie_, Grammar::Reach::named_objects);
  EXPECT_TRUE(can_write(grammar, R"(So {"name": "g", "n": true} {{"name": "f", "n": 1} and so on)"));
  EXPECT_FALSE(can_write(grammar, R"(So {"name": "f", "n": 1} {"name": "f", "n": true})"));
  EXPECT_FALSE(can_write(grammar, R"(So {"name": "f", "n": 1)"));
}

TEST_F(GrammarTest, ThreadsShareOne) {
  const auto grammar = compile_text(R"({"type": "object"})");
  const auto write = [&] { EXPECT_TRUE(can_write(grammar, R"({"the": [1, "binder"]})")); };
  const std::jthread other(write);
  write();
}

TEST_F(GrammarTest, BoundsNestingAndAmbiguity) {
  const auto grammar =
      compile_text(R"({"anyOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 1}]})");
  EXPECT_TRUE(can_write(grammar, std::string(12, '[') + std::string(12, ']')));
  EXPECT_TRUE(can_write(compile(true), std::string(64, '[') + std::string(64, ']')));
  EXPECT_FALSE(can_write(compile(true), std::string(65, '[') + std::string(65, ']')));
}

TEST_F(GrammarTest, AMaskThatRunsOutOfWorkKeepsEveryByte) {
  ordered_json options;
  for (int i = 1; i <= 900; ++i) options.push_back({{"pattern", "^[a-z ]*$"}, {"maxLength", 10 + i}});
  GrammarState state(compile({{"anyOf", options}}));
  state.advance(tokenizer_.encode("\"").at(0));
  const Tokens tokens = allowed(state);
  for (const char* byte : {"a", "z", " ", "\""})
    EXPECT_THAT(tokens, ::testing::Contains(tokenizer_.encode(byte).at(0)));
  EXPECT_THAT(tokens, ::testing::Not(::testing::Contains(tokenizer_.encode("A").at(0))));
}

TEST_F(GrammarTest, NamesWhatItCannotHonour) {
  const std::pair<const char*, const char*> refusals[] = {
      {R"({"not": {}})", "'not'"},
      {R"({"type": "text"})", "\"text\""},
      {R"({"type": "string", "maxLength": "3"})", "'maxLength'"},
      {R"({"pattern": "(a)\\1"})", "\\1"},
      {R"({"pattern": "\\p{Greek}"})", "general category"},
      {R"({"const": 100000000000000000001})", "64 bits"},
      {R"({"pattern": "(a"})", "not closed"},
      {R"({"pattern": "a.{40}$"})", "too complex"},
      {R"({"$ref": "other.json"})", "outside"},
      {R"({"$ref": "#/$defs/none"})", "nowhere"},
      {R"({"$ref": "#"})", "itself"},
      {R"({"oneOf": [{"type": "integer"}, {"type": "integer"}]})", "'oneOf'"},
      {R"({"items": {"type": "array"}, "uniqueItems": true, "minItems": 2})", "'uniqueItems'"},
      {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "no value"},
      {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value"},
      {R"({"type": "string", "not": {"format": "date"}})", "'not'"},
      {R"({"type": "string", "contentSchema": {}})", "'contentSchema'"},
      {R"({"type": "array", "contains": false})", "'contains'"},
      {R"({"$schema": "http://json-schema.org/draft-04/schema#", "oneOf": [{"const": 1}, {"const": 2}]})", "'oneOf'"},
      {R"({"enum": []})", "no value"},
      {"[]", "object or a boolean"},
  };
  for (const auto& refusal : refusals) EXPECT_ERROR(compile_text(refusal.first), refusal.second);
  EXPECT_ERROR(compile_text(testing::repeated(R"({"items":)", 70) + "true" + std::string(70, '}')), "64 levels");
  EXPECT_ERROR(compile({{"description", std::string(300'000, 'x')}}), "256 KiB");
}

}  // namespace
}  // namespace quire::text
