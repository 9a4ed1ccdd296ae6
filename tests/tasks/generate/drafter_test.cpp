#include "tasks/generate/drafter.h"

#include <gmock/gmock.h>

#include "support/files.h"

namespace quire::tasks {
namespace {

using ::testing::ElementsAre;

class DrafterTest : public ::testing::Test {
 protected:
  static void push(Drafter& drafter, const Tokens& tokens, const std::string& forced = "") {
    for (const Token token : tokens) drafter.push(token, [&](std::size_t) { return forced; });
  }

  const text::Tokenizer tokenizer_ = text::Tokenizer::load(testing::fixture("models") / "qwen3");
};

TEST_F(DrafterTest, CopiesWhatFollowedTheLongestMatch) {
  const Tokens prompt{1, 2, 3, 4, 5, 9, 3, 7, 8};
  Drafter drafter(prompt, tokenizer_, tokenizer_.size());
  push(drafter, {20});
  EXPECT_THAT(drafter.draft(3).tokens, ElementsAre());
  push(drafter, {2, 3});
  EXPECT_THAT(drafter.draft(3).tokens, ElementsAre(4, 5, 9));
}

TEST_F(DrafterTest, RepeatsALoop) {
  const Tokens prompt{1};
  Drafter drafter(prompt, tokenizer_, tokenizer_.size());
  push(drafter, {5, 6, 5});
  EXPECT_THAT(drafter.draft(5).tokens, ElementsAre(6, 5, 6, 5, 6));
}

TEST_F(DrafterTest, LearnsThatAReplyDoesNotRepeatItself) {
  const Tokens prompt{1, 2};
  Drafter drafter(prompt, tokenizer_, tokenizer_.size());
  push(drafter, {1});
  const float at_first = drafter.draft(1).chances.at(0);
  for (Token other = 10; other < 40; ++other) push(drafter, {other, 1});
  EXPECT_LT(drafter.draft(1).chances.at(0), at_first / 4);
}

TEST_F(DrafterTest, PrefersWhatTheGrammarForces) {
  const Tokens prompt{1, 2, 3};
  Drafter drafter(prompt, tokenizer_, tokenizer_.size());
  push(drafter, {1}, R"( "name": ")");
  EXPECT_EQ(tokenizer_.decode(drafter.draft(15).tokens, false), R"( "name": ")");
}

TEST_F(DrafterTest, GuessesNoTokenThatTheModelLacks) {
  const Tokens spelt = tokenizer_.encode("{~}", {.add_special = false});
  ASSERT_EQ(spelt.size(), 3);
  ASSERT_LT(spelt[0], spelt[1]);
  Drafter drafter({}, tokenizer_, /*vocabulary=*/spelt[1]);
  push(drafter, {20}, "{~}");
  EXPECT_THAT(drafter.draft(3).tokens, ElementsAre(spelt[0]));
}

}  // namespace
}  // namespace quire::tasks
