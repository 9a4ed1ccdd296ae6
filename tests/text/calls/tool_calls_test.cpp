#include "text/calls/tool_calls.h"

#include <gtest/gtest.h>

namespace quire::text {
namespace {

// "content", then "|name arguments" for each call.
std::string parse_in_pieces(ToolCallParser parser, std::string_view reply, std::size_t piece_size) {
  std::string content;
  std::vector<std::string> calls;
  const auto collect = [&](const ReplyDelta& delta) {
    content += delta.content;
    for (const CallDelta& call : delta.calls) {
      EXPECT_EQ(call.name.empty(), call.index < std::ssize(calls));
      if (!call.name.empty()) calls.push_back("|" + call.name + " ");
      calls.at(call.index) += call.arguments;
    }
  };
  for (std::size_t at = 0; at < reply.size(); at += piece_size) collect(parser.push(reply.substr(at, piece_size)));
  collect(parser.finish());
  EXPECT_EQ(parser.call_count(), std::ssize(calls));
  for (const std::string& call : calls) content += call;
  return content;
}

void expect_parse(CallSyntax syntax, std::string_view reply, std::string_view expected, bool parallel = true) {
  for (const std::size_t size : {1, 2, 7, 1000}) {
    EXPECT_EQ(parse_in_pieces({syntax, {"add", "now"}, parallel}, reply, size), expected) << "in pieces of " << size;
  }
}

TEST(ToolCalls, AValueThatOnlyHasAToolsNameIsNoCall) {
  expect_parse(CallSyntax::or_value, R"({"name": "add", "age": 3})", R"({"name": "add", "age": 3})");
  expect_parse(CallSyntax::or_value, R"({"name": "add", "arguments": {"a": 1}})", R"(|add {"a": 1})");
}

TEST(ToolCalls, ReadsTaggedCalls) {
  const std::string add =
      "<tool_call>\n{\"name\": \"add\", \"arguments\": {\"a\": [1, {}], \"b\": \"}\\\"<\"}}\n</tool_call>";
  const std::string both = "Wait.\n" + add + "\n<tool_call>{\"name\": \"now\"}</tool_call>\n";
  expect_parse(CallSyntax::tagged, both, R"(Wait.|add {"a": [1, {}], "b": "}\"<"}|now {})");
  expect_parse(CallSyntax::tagged, both, R"(Wait.|add {"a": [1, {}], "b": "}\"<"})", /*parallel=*/false);
  expect_parse(CallSyntax::tagged, R"(<tool_call>{"name": "now", "arguments": {}</tool_call> Done.)", "Done.|now {}");
}

TEST(ToolCalls, ReadsBareCalls) {
  expect_parse(CallSyntax::bare, R"({"type": "function", "name": "add", "parameters": {"a": 1}}; {"name": "now"})",
               R"(|add {"a": 1}|now {})");
  expect_parse(CallSyntax::bare, R"( [{"arguments": {"a": 1}, "name": "add", "id": "x"}, {"name": "now"}])",
               R"(|add {"a": 1}|now {})");
  expect_parse(CallSyntax::bare, R"({"name": "add", "arguments": "{\"a\": 1}"})", R"(|add {"a": 1})");
}

TEST(ToolCalls, LeavesEverythingElseAsContent) {
  for (const CallSyntax syntax : {CallSyntax::tagged, CallSyntax::bare}) {
    for (const char* reply :
         {" a < b <<tool \n", "<tool_call>oops", "ends in <tool_c", "[1, 2]", R"({"a": {"name": "add"}} and)", "{ <b>",
          R"({"name": "Rome"})", R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)", R"({"name": "ad)"}) {
      expect_parse(syntax, reply, reply);
    }
  }
}

TEST(ToolCalls, StreamsArgumentsBeforeTheCallEnds) {
  ToolCallParser parser(CallSyntax::bare, {"add"}, true);
  const ReplyDelta delta = parser.push(R"({"name": "add", "arguments": {"a": 1)");
  ASSERT_EQ(delta.calls.size(), 1);
  EXPECT_EQ(delta.calls[0].arguments, R"({"a": 1)");
}

}  // namespace
}  // namespace quire::text
