// Where a model with windows or recurrent state can go on from.

#include <gtest/gtest.h>

#include "batch/rig.h"

namespace quire::batch {
namespace {

class Resuming : public testing::TestWithParam<ModelTraits> {
 protected:
  // Runs a request to its end, and returns the tokens that it was spared. Its reply is all sevens.
  int cached_tokens(const Tokens& prompt, int reply = 0, const std::vector<int>& hints = {}) {
    const auto policy = rig_.add({.prompt = prompt, .resume_hints = hints}, reply);
    rig_.drain();
    return policy->ending.value_or(Ending()).cached_tokens;
  }

  // The first `same` tokens of `earlier`, and then others that no earlier call gave.
  Tokens leaving(Tokens earlier, int same) {
    earlier.resize(same);
    --novel_;
    earlier.resize(same + 40, novel_);
    return earlier;
  }

  Rig rig_{{GetParam()}, {}};
  Token novel_ = 0;
};

TEST_P(Resuming, LosesUnder64TokensFromAPromptsEndToAReplysEnd) {
  for (const int length : {20, 320, 351, 370}) {
    Tokens tokens = counting(length, length);
    cached_tokens(tokens, 300);
    tokens.resize(length + 300, 7);
    for (int same = length + 300; same >= std::max(1, length - 32); same -= 11)
      EXPECT_GT(cached_tokens(leaving(tokens, same)), same - 64) << length << ", " << same;
  }
}

TEST_P(Resuming, GoesOnFromAHint) {
  cached_tokens(counting(900), 0, {200, 610});
  EXPECT_EQ(cached_tokens(leaving(counting(900), 205)), 192);
  EXPECT_EQ(cached_tokens(leaving(counting(900), 630)), 608);
}

TEST_P(Resuming, LearnsWherePromptsPart) {
  cached_tokens(counting(900));
  EXPECT_EQ(cached_tokens(leaving(counting(900), 400)), 0);
  EXPECT_EQ(cached_tokens(leaving(counting(900), 400)), 384);
}

TEST_P(Resuming, NeedsNoMoreRoomThanOneRequest) {
  rig_.scheduler.set_budget(GetParam().cache.request_bytes(900));
  cached_tokens(counting(500));
  EXPECT_GE(cached_tokens(counting(900)), 448);
}

TEST_P(Resuming, KeepsMostOfTheCacheUsefulWhenAConversationOutgrowsIt) {
  constexpr int kCachedBlocks = 60;
  Rig small({GetParam()}, {.prefix_cache = kCachedBlocks * page_bytes()});
  for (int length = 200; length < 4000; length += 200) {
    const auto policy = small.add({.prompt = counting(length), .resume_hints = {70, length - 150, length - 5}}, 100);
    small.drain();
    const int least = std::min(length - 200 - 64, kCachedBlocks / 2 * kBlockTokens);
    EXPECT_GE(policy->ending.value_or(Ending()).cached_tokens, least) << length;
  }
}

INSTANTIATE_TEST_SUITE_P(With, Resuming,
                         testing::Values(forgetful_traits(70, 0), forgetful_traits(0, 5), forgetful_traits(33, 2)));

TEST(Windows, GiveBackTheBlocksBehindThem) {
  Rig rig({forgetful_traits(64, 0)}, {});
  rig.add({.prompt = counting(3200)}, 1);
  Bytes most = 0;
  rig.during_step = [&] { most = std::max(most, rig.scheduler.pool().held_bytes()); };
  rig.drain();
  EXPECT_EQ(most, (100 + 2 + 8) * page_bytes());
}

}  // namespace
}  // namespace quire::batch
