#include "server/openai/messages.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace quire::server {
namespace {

std::vector<text::Message> messages_in(const char* json) {
  const Json request{{"messages", Json::parse(json)}};
  return read_messages(Fields(request));
}

TEST(Messages, TakeEveryRoleAndContentForm) {
  const std::vector<text::Message> messages = messages_in(R"([
      {"role": "developer", "name": null, "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "assistant", "content": null, "thinking": "Hm.",
       "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": "{\"b\":1,\"a\":2}"}}]},
      {"role": "tool", "tool_call_id": "1", "content": "3"}])");
  ASSERT_EQ(messages.size(), 3);
  EXPECT_EQ(messages[0].role, text::Role::system);
  EXPECT_EQ(messages[0].content, "a\nb");
  EXPECT_EQ(messages[1].reasoning, "Hm.");
  EXPECT_EQ(messages[1].tool_calls.at(0).arguments.dump(), R"({"b":1,"a":2})");
  EXPECT_EQ(messages[2].tool_call_id, "1");
}

TEST(Messages, MayHaveNeitherContentNorCalls) {
  const text::Message message = messages_in(R"([{"role": "assistant", "content": null, "tool_calls": []}])").at(0);
  EXPECT_EQ(message.content, "");
  EXPECT_TRUE(message.tool_calls.empty());
}

TEST(Messages, AreRefusedByTheFieldAtFault) {
  EXPECT_ERROR(messages_in(R"([{"role": "user"}])"), "'messages[0].content' is required");
  EXPECT_ERROR(messages_in(R"([{"role": "robot", "content": ""}])"), "messages[0].role");
  EXPECT_ERROR(messages_in(R"([{"role": "tool", "content": ""}])"), "tool_call_id");
  EXPECT_ERROR(messages_in(R"([{"role": "user", "content": [{"type": "image_url"}]}])"), "image_url");
}

TEST(Tools, KeepTheirKeysInOrderAndDropNulls) {
  const Json request =
      Json::parse(R"({"tools": [{"function": {"parameters": {}, "description": null, "name": "add"}}]})");
  EXPECT_EQ(read_tools(Fields(request)).at(0).function.dump(), R"({"parameters":{},"name":"add"})");
}

}  // namespace
}  // namespace quire::server
