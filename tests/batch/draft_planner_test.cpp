#include <gtest/gtest.h>

#include <random>

#include "batch/rig.h"

namespace quire::batch {
namespace {

struct DraftTrial {
  int streams = 1;
  int guessing_streams = streams;
  float chance;  // of each guess, which the policies state truly
  double weights_seconds;
  double token_seconds;
};

// The simulated seconds until each stream has 600 tokens.
std::vector<double> seconds_to_finish(const DraftTrial& trial) {
  Rig rig({text_traits()}, {});
  rig.weights_seconds = trial.weights_seconds;
  rig.token_seconds = trial.token_seconds;
  std::mt19937 random(1);
  std::vector<double> seconds(trial.streams);
  for (int stream = 0; stream < trial.streams; ++stream) {
    const auto policy = rig.add({.prompt = {stream}, .max_length = 600}, 600);
    policy->on_finish = [&, stream](const Ending&) { seconds[stream] = rig.now; };
    if (stream >= trial.guessing_streams) continue;
    policy->make_draft = [&] {
      Proposal draft{.chances = std::vector(kLongestDraft, trial.chance), .room = kLongestDraft};
      for (int at = 0; at < kLongestDraft; ++at)
        draft.tokens.push_back(static_cast<float>(random() % 1000) < 1000 * trial.chance ? 2 : 1);
      return draft;
    };
  }
  rig.drain();
  return seconds;
}

// Of the last stream, beside a run without guesses.
double speed_up(DraftTrial trial) {
  const double guessing = seconds_to_finish(trial).back();
  trial.guessing_streams = 0;
  return seconds_to_finish(trial).back() / guessing;
}

TEST(DraftPlanner, GuessesFarAheadWhereRowsAreCheap) {
  // The best fixed length, 15, would give 8.1 tokens in 1.48 plain steps.
  EXPECT_GT(speed_up({.chance = 0.9F, .weights_seconds = 0.03, .token_seconds = 0.001}), 4.5);
  EXPECT_GT(speed_up({.chance = 0.4F, .weights_seconds = 0.03, .token_seconds = 0.001}), 1.35);
}

TEST(DraftPlanner, LearnsNotToGuessWhereRowsAreDear) {
  for (const int streams : {1, 4, 16}) {
    for (const float chance : {0.1F, 0.5F, 0.9F}) {
      EXPECT_GT(speed_up({.streams = streams, .chance = chance, .weights_seconds = 0.0001, .token_seconds = 0.002}),
                0.97)
          << streams << " streams at " << chance;
    }
  }
}

TEST(DraftPlanner, CostsACrowdNothingForOneStreamsGain) {
  EXPECT_GT(
      speed_up(
          {.streams = 16, .guessing_streams = 1, .chance = 0.99F, .weights_seconds = 0.005, .token_seconds = 0.002}),
      0.97);
}

}  // namespace
}  // namespace quire::batch
