#include "text/chat/reasoning.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace quire::text {
namespace {

// "reasoning|content"
std::string split_in_pieces(ReasoningStart start, std::string_view reply, std::size_t piece_size) {
  ReasoningParser parser({kThinkTags, start});
  ReasoningParser::Parts whole;
  const auto add = [&](const ReasoningParser::Parts& parts) {
    whole.reasoning += parts.reasoning;
    whole.content += parts.content;
  };
  for (std::size_t at = 0; at < reply.size(); at += piece_size) add(parser.push(reply.substr(at, piece_size)));
  add(parser.finish());
  return whole.reasoning + "|" + whole.content;
}

void expect_split(ReasoningStart start, std::string_view reply, std::string_view expected) {
  for (const std::size_t size : {1, 2, 5, 1000}) {
    EXPECT_EQ(split_in_pieces(start, reply, size), expected) << "in pieces of " << size;
  }
}

TEST(Reasoning, IsWhatAReplyOpensWith) {
  using enum ReasoningStart;
  expect_split(undecided, "\n<think>\na < b\n\nc\n</think>\n\nYes. \n", "a < b\n\nc|Yes. \n");
  expect_split(undecided, "<think>\n\n</think>\n\nYes", "|Yes");
  expect_split(undecided, "<think>a</th</think>b</think>", "a</th|b</think>");
  expect_split(undecided, " Write <think>a</think>", "| Write <think>a</think>");
  expect_split(undecided, " <thing>", "| <thing>");
  expect_split(closed, "<think>Anyway</think>Yes", "Anyway|Yes");
  expect_split(closed, "\n</think>\nYes", "|Yes");
}

TEST(Reasoning, MayStartInThePrompt) {
  using enum ReasoningStart;
  expect_split(opened, "\nSo\n</think>\n\nYes", "So|Yes");
  expect_split(opened, "<think>\nSo</think>Yes", "So|Yes");
  expect_split(resumed, " on</think>Yes", " on|Yes");
}

TEST(Reasoning, ACutReplyLosesNothing) {
  using enum ReasoningStart;
  expect_split(undecided, "<thi", "|<thi");
  expect_split(undecided, "<think>So </thi", "So </thi|");
  expect_split(opened, "<", "<|");
}

RC_GTEST_PROP(Reasoning, DoesNotDependOnThePieces, ()) {
  using enum ReasoningStart;
  const auto fragment = rc::gen::element<std::string>("<think>", "</think>", "<", "</", "think>", "\n", " ", "a");
  std::string reply;
  for (const std::string& piece : *rc::gen::container<std::vector<std::string>>(fragment)) reply += piece;
  const ReasoningStart start = *rc::gen::element(undecided, opened, resumed, closed);
  const std::size_t size = *rc::gen::inRange<std::size_t>(1, 12);
  RC_ASSERT(split_in_pieces(start, reply, size) == split_in_pieces(start, reply, reply.size() + 1));
}

}  // namespace
}  // namespace quire::text
