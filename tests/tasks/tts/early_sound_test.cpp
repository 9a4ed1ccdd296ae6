#include "tasks/tts/early_sound.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tasks/tts/sentences.h"

namespace quire::tasks {
namespace {

TEST(EarlySound, WaitsUntilTheRestWillComeInTimeAndJoinsWithNoSeam) {
  audio::Clip half_second{22'050};
  for (int at = 0; at < 11'025; ++at)
    half_second.samples.push_back(static_cast<std::int16_t>(9000 * std::sin(at * 0.07)));
  EarlySound early(24'000);
  early.add(half_second, /*seconds_taken=*/0.3);
  EXPECT_FALSE(early.may_play());
  early.add(half_second, 0.3);
  EXPECT_TRUE(early.may_play());
  audio::Clip pieces = early.take(/*is_last=*/false);
  early.add(half_second, 9);
  EXPECT_TRUE(early.may_play());
  append(pieces, early.take(/*is_last=*/true));

  audio::Clip whole;
  for (int count = 0; count < 3; ++count) append(whole, half_second);
  EXPECT_EQ(pieces.samples, resampled(whole, 24'000).samples);
}

TEST(EarlySound, OnlyTheFirstChunkEndsAtAClause) {
  const auto chunks_of = [](std::string_view text) {
    SentenceSplitter splitter(kLongestChunk, /*opens_early=*/true);
    std::vector<std::string> chunks;
    for (const char letter : text) std::ranges::move(splitter.add({&letter, 1}), std::back_inserter(chunks));
    std::ranges::move(splitter.finish(), std::back_inserter(chunks));
    SentenceSplitter at_once(kLongestChunk, /*opens_early=*/true);
    EXPECT_EQ(at_once.add(text).at(0), chunks[0]);
    return chunks;
  };
  using Chunks = std::vector<std::string>;
  EXPECT_EQ(chunks_of("Yes, about 1,000 or 20,000 of them, and those that came after them, too. Bye."),
            (Chunks{"Yes, about 1,000 or 20,000 of them,", " and those that came after them, too.", " Bye."}));
  EXPECT_EQ(chunks_of("The best way to make a good cup of tea indoors is to warm the pot and wait."),
            (Chunks{"The best way to make a good cup of tea indoors is", " to warm the pot and wait."}));
  EXPECT_EQ(chunks_of("Yes. It was a very long way to go, too."),
            (Chunks{"Yes.", " It was a very long way to go, too."}));
}

}  // namespace
}  // namespace quire::tasks
