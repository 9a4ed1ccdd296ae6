#include "tasks/asr/words.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace quire::tasks {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> words_of(const std::vector<std::string_view>& tokens) {
  std::vector<std::string> words;
  for (const WordSpan& word : split_words(tokens)) words.push_back(word.text);
  return words;
}

TEST(Words, KeepTheirPunctuationAndWholeCharacters) {
  EXPECT_THAT(words_of({" \"", "It", "'s", " well", "-", "known", ",\"", " ¿", "no", " ?"}),
              ElementsAre("\"It's", "well-known,\"", "¿no ?"));
  EXPECT_THAT(words_of({"「", "今日", "\xE8\xAA", "\x9E", "」", "コ", "ー", "Wi", "Fi", "です", "。"}),
              ElementsAre("「今日", "語」", "コー", "WiFi", "です。"));
  EXPECT_THAT(words_of({" a", "\xE8"}), ElementsAre("a\uFFFD"));
  EXPECT_THAT(words_of({" ..."}), ElementsAre());
}

}  // namespace
}  // namespace quire::tasks
