#include "text/tokenizer/text_stream.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "text/chat/reply_parser.h"
#include "text/recorded.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

const Tokenizer& streamed_tokenizer() {
  static const Tokenizer tokenizer = testing::tiny_tokenizer("prepend");
  return tokenizer;
}

std::string stream_all(ReplyParser& stream, const Tokens& tokens) {
  std::string text;
  for (const Token token : tokens) {
    const std::string piece = stream.push(token).text;
    EXPECT_TRUE(is_valid_utf8(piece));
    text += piece;
  }
  return text;
}

TEST(Utf8, ReplacesAsPythonDoes) {
  EXPECT_EQ(valid_utf8("a\xF0\x9F\x98z"), "a\uFFFDz");
  EXPECT_EQ(valid_utf8("\xC0\x80"), "\uFFFD\uFFFD");
  EXPECT_EQ(valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(valid_utf8("\xF4\x90\xE6\x9C\xAC"), "\uFFFD\uFFFD本");
}

TEST(TextStream, HoldsBackAnUnfinishedCharacter) {
  Tokens tokens = streamed_tokenizer().encode("a😀");
  tokens.pop_back();
  ReplyParser stream(streamed_tokenizer(), {}, {}, true);
  EXPECT_EQ(stream_all(stream, tokens), "a");
  EXPECT_EQ(stream.finish().text, "\uFFFD");
}

TEST(TextStream, KeepsTheLeadingSpaceOfAContinuation) {
  ReplyParser stream(streamed_tokenizer(), {}, {}, false);
  EXPECT_EQ(stream_all(stream, streamed_tokenizer().encode("the binder</s>")), " the binder");
}

TEST(TextStream, StopsAcrossTokens) {
  ReplyParser stream(streamed_tokenizer(), {}, {"Z", "O P Q", ""}, true);
  EXPECT_EQ(stream_all(stream, streamed_tokenizer().encode("M N O P O P Q R")), "M N O P ");
  EXPECT_EQ(stream.stop_string(), "O P Q");
  EXPECT_EQ(stream.finish().text, "");
}

RC_GTEST_PROP(TextStream, EndsWhereTheStopStringFirstStarts, ()) {
  const auto letters = rc::gen::element('a', 'b');
  const auto text = *rc::gen::container<std::string>(letters);
  const auto stop = *rc::gen::container<std::string>(*rc::gen::inRange<std::size_t>(1, 7), letters);
  ReplyParser stream(streamed_tokenizer(), {}, {stop}, true);
  const std::string streamed = stream_all(stream, streamed_tokenizer().encode(text));
  RC_ASSERT(streamed + stream.finish().text == text.substr(0, text.find(stop)));
}

RC_GTEST_PROP(TextStream, JoinsToTheDecodedText, ()) {
  const auto tokens =
      *rc::gen::container<Tokens>(rc::gen::resize(100, rc::gen::inRange(0, streamed_tokenizer().size())));
  ReplyParser stream(streamed_tokenizer(), {}, {}, true);
  const std::string streamed = stream_all(stream, tokens);
  RC_ASSERT(streamed + stream.finish().text == streamed_tokenizer().decode(tokens, false));
}

}  // namespace
}  // namespace quire::text
