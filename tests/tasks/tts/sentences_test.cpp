#include "tasks/tts/sentences.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <numeric>

#include "tasks/tts/speakable.h"

namespace quire::tasks {
namespace {

using Chunks = std::vector<std::string>;

Chunks split_in_steps(std::string_view text, std::size_t step) {
  SentenceSplitter splitter;
  Chunks chunks;
  for (std::size_t at = 0; at < text.size(); at += step) {
    std::ranges::move(splitter.add(text.substr(at, step)), std::back_inserter(chunks));
  }
  std::ranges::move(splitter.finish(), std::back_inserter(chunks));
  return chunks;
}

std::string repeated_text(std::string_view text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(Sentences, EndWhereAReaderWouldPause) {
  const std::vector<Chunks> cases{
      {"Hello there.", " How are you?", " Fine!"},
      {"パリです。", "本当？！", "はい"},
      {"「こんにちは。」", "彼は「はい。」と言った。", "円周率は３．１４です。"},
      {"すごい!", "本当です"},
      {"He said \"Stop.\"", " \"Why?\" she asked.", " **Good.**", " Yes"},
      {"Pi is 3.14 or so.", " See example.org today.", " It was 1999.", " Then"},
      {"Dr. J. R. Smith of the U.S. Army, e.g. Bob, has No. 5 etc. and more etc.", " So did I.", " No.", " Really"},
      {"Steps:\n", "1. Mix it.", "\n2. Bake it.", "\n"},
      {"Well... maybe…", " Yes"},
      {"a reply that the cap cut sho"},
  };
  for (const Chunks& chunks : cases) {
    EXPECT_EQ(split_in_steps(std::accumulate(chunks.begin(), chunks.end(), std::string()), 1), chunks);
  }
}

TEST(Sentences, ComeOutWithTheNextToken) {
  SentenceSplitter splitter;
  EXPECT_EQ(splitter.add("It is Paris."), Chunks{});
  EXPECT_EQ(splitter.add(" The"), Chunks{"It is Paris."});
}

TEST(Sentences, OverLongOnesAreCutAtAClauseThenAWordThenAnywhere) {
  const std::string clause = repeated_text("word ", 30) + "end,";
  EXPECT_EQ(split_in_steps(clause + repeated_text(" more", 30), 7)[0], clause);
  EXPECT_EQ(split_in_steps(repeated_text("abcdef ", 60), 7)[0], repeated_text("abcdef ", 33) + "abcdef");
  EXPECT_EQ(split_in_steps(repeated_text("あ", 100), 7), (Chunks{repeated_text("あ", 80), repeated_text("あ", 20)}));
}

TEST(Sentences, JoinToTheTextHoweverItArrives) {
  const Chunks pieces{
      "word", " ",  "Next", ".",   "...", "!", "?",    "。",   "！", "」", "\"", "と", "\n",
      "3",    "Dr", "etc",  "e.g", "**",  "😀", "漢字", "\xE3", "、", ",",  "．", "](", repeated_text("long", 30)};
  EXPECT_TRUE(rc::check([&] {
    const auto parts = *rc::gen::container<Chunks>(rc::gen::elementOf(pieces));
    const std::string text = std::accumulate(parts.begin(), parts.end(), std::string());
    const Chunks chunks = split_in_steps(text, *rc::gen::inRange(1, 12));
    RC_ASSERT(std::accumulate(chunks.begin(), chunks.end(), std::string()) == text);
    RC_ASSERT(chunks == split_in_steps(text, text.size()));
    for (const std::string& chunk : chunks) {
      RC_ASSERT(std::ranges::count_if(chunk, [](char byte) { return (byte & 0xC0) != 0x80; }) <= kLongestChunk);
      RC_ASSERT(speakable(chunk).find_first_of("\n*[]") == std::string::npos);
    }
  }));
}

TEST(Speakable, LeavesOutMarksAndEmoji) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\n## A **bold** and _quiet_ `word`\n", "A bold and quiet word"},
      {"> - see [the map](https://example.org/a_b) ~~now~~", "see the map now"},
      {"Nice 👍🏽 day 👨‍👩‍👧 in 🇯🇵❤️", "Nice day in"},
      {"C# says 2*3 is -6 * -1", "C# says 2×3 is -6 × -1"},
      {"-5 degrees", "-5 degrees"},
      {"## Title ##\n", "Title"},
      {"<b>One</b><br />List<int>[^1] in C#", "One List<int> in C#"},
      {"see [the map](https://exa and go on", "see the map and go on"},
      {"| a | b |", "a b"},
      {"[[h@loU]] \x01"
       "50S",
       "h@loU 50S"},
      {"**東京**です😀。", "東京です 。"},
      {"```python\n", ""},
      {"|---|---|\n", ""},
      {" 🎉！", ""},
  };
  for (const auto& [chunk, spoken] : cases) EXPECT_EQ(speakable(chunk), spoken);
}

}  // namespace
}  // namespace quire::tasks
