#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "batch/rig.h"

namespace quire::batch {
namespace {

using testing::ElementsAre;

Bytes blocks(int count) { return count * page_bytes(); }

int cached_tokens_of(Rig& rig, Work work) {
  const auto policy = rig.add(std::move(work), 0);
  rig.drain();
  return policy->ending.value_or(Ending{.cached_tokens = -1}).cached_tokens;
}

// The longest simulated time between two of its tokens.
std::shared_ptr<double> start_stream(Rig& rig, int tokens) {
  auto longest = std::make_shared<double>();
  rig.add({.prompt = {1}}, tokens)->on_decide = [&rig, longest, last = rig.now]() mutable {
    *longest = std::max(*longest, rig.now - std::exchange(last, rig.now));
  };
  rig.step();
  return longest;
}

void note_finish(CheckingPolicy& policy, std::vector<std::string>& order, const std::string& name) {
  policy.on_finish = [&order, name](const Ending&) { order.push_back(name); };
}

TEST(BlockPool, KeepsASpareAllocatedUntilAnotherModelOrASmallerBudgetNeedsItsBytes) {
  HashingRunner small_model(text_traits(1));
  HashingRunner large_model(text_traits(2));
  BlockPool pool(blocks(2));
  pool.set_model(0, small_model.engine_model("small"));
  pool.set_model(1, large_model.engine_model("large"));
  const BlockId small = pool.allocate(0, BlockKind::full);
  pool.free(0, BlockKind::full, small);
  EXPECT_TRUE(small_model.store.is_allocated(small));
  const BlockId large = pool.allocate(1, BlockKind::full);
  EXPECT_FALSE(small_model.store.is_allocated(small));
  pool.free(1, BlockKind::full, large);
  EXPECT_TRUE(large_model.store.is_allocated(large));
  pool.set_budget(blocks(1));
  EXPECT_FALSE(large_model.store.is_allocated(large));
  EXPECT_EQ(pool.allocate(0, BlockKind::full), small);
}

TEST(Scheduler, RunsWorkThatHasNoKvWhileThePoolIsFull) {
  Rig rig({text_traits(), encoder_only_traits()}, {.kv_budget = blocks(2)});
  const auto stream = rig.add({.prompt = counting(33)}, 30);
  rig.step();
  const auto embedding = rig.add({.model = 1}, 0);
  while (!embedding->ending && rig.step()) {
  }
  EXPECT_EQ(embedding->encoded_stages, encoder_only_traits().encoder_stages);
  EXPECT_EQ(embedding->ending.value_or(Ending{.cause = Ending::Cause::failed}).cause, Ending::Cause::done);
  EXPECT_FALSE(stream->ending);
  EXPECT_EQ(rig.scheduler.snapshot().models[0].preemptions, 0);
  EXPECT_THROW(rig.add({.model = 1, .prompt = {1}}, 0), Error);
}

TEST(BlockPool, AnIdleSchedulerKeepsFewSpares) {
  Rig rig({ModelTraits{.cache = {.block_bytes = 8 * kMiB}, .max_step_tokens = 256}}, {.prefix_cache = 0});
  cached_tokens_of(rig, {.prompt = counting(32 * 20)});
  EXPECT_EQ(rig.scheduler.pool().spare_bytes(), 64 * kMiB);
}

TEST(PrefixCache, SkipsWholeBlocksButNeverAWantedPosition) {
  Rig rig({text_traits(), text_traits(), whisper_traits()}, {});
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(96)}), 0);
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(97)}), 96);
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(96)}), 64);
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(97), .outputs_from = 63}), 32);
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(65, 32)}), 0) << "the same tokens at other positions";
  EXPECT_EQ(cached_tokens_of(rig, {.model = 1, .prompt = counting(97)}), 0);
  for (int twice = 0; twice < 2; ++twice) EXPECT_EQ(cached_tokens_of(rig, {.model = 2, .prompt = counting(97)}), 0);
}

TEST(PrefixCache, DropsTheDeepestBlockOfTheLeastRecentlyUsedPrompt) {
  Rig rig({text_traits()}, {.prefix_cache = blocks(4)});
  for (const Token first : {0, 100, 0}) cached_tokens_of(rig, {.prompt = counting(65, first)});
  cached_tokens_of(rig, {.prompt = counting(33, 200)});
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(65, 0)}), 64);
  EXPECT_EQ(cached_tokens_of(rig, {.prompt = counting(65, 100)}), 32);
}

TEST(PrefixCache, SamplesOfOneLongPromptComputeItOnce) {
  Rig rig({text_traits()}, {});
  for (int sample = 0; sample < 4; ++sample) rig.add({.prompt = counting(1025)}, 0);
  int tokens = 0;
  while (rig.step()) tokens += rig.tokens();
  EXPECT_EQ(tokens, 1024 + 4);
}

TEST(PrefixCache, TenantsShareNothing) {
  Rig rig({text_traits()}, {});
  std::vector<int> cached;
  for (const int tenant : {0, 1, 1, 0}) {
    const auto policy =
        rig.add({.prompt = counting(65)}, 0, std::make_shared<RequestState>(RequestState{.tenant = tenant}));
    rig.drain();
    cached.push_back(policy->ending.value_or(Ending{}).cached_tokens);
  }
  EXPECT_THAT(cached, ElementsAre(0, 0, 64, 64));
}

TEST(Scheduler, WhatFitsPassesAPromptThatDoesNotWhichStartsAsSoonAsItCouldHave) {
  Rig rig({text_traits()}, {.kv_budget = blocks(30)});
  const auto stream = rig.add({.prompt = counting(40)}, 200);
  const auto large = rig.add({.prompt = counting(29 * 32, 100)}, 0);
  while (!stream->ending) {
    rig.add({.prompt = {1}}, 20);
    const auto quick = rig.add({.prompt = {1}}, 0);
    rig.step();
    rig.step();
    ASSERT_TRUE(quick->ending || stream->ending);
  }
  for (int step = 0; step < 30 && !large->ending; ++step) {
    rig.add({.prompt = {1}}, 20);
    rig.step();
  }
  EXPECT_TRUE(large->ending);
}

TEST(Scheduler, WindowsThatPassedMakeWayForALargePrompt) {
  Rig rig({text_traits(), whisper_traits()}, {.kv_budget = blocks(20)});
  rig.add({.prompt = counting(40)}, 5);
  const auto large = rig.add({.prompt = counting(19 * 32, 100)}, 0);
  for (int step = 0; step < 100 && !large->ending; ++step) {
    if (step % 3 == 0) rig.add({.model = 1, .prompt = {1}}, 10);
    rig.step();
  }
  EXPECT_TRUE(large->ending);
}

TEST(Scheduler, ANewcomerTakesTheRoomOfAWideRequestsLastChoice) {
  Rig rig({text_traits()}, {.kv_budget = blocks(8)});
  const auto wide = std::make_shared<RequestState>();
  for (int choice = 0; choice < 16; ++choice) rig.add({.prompt = {1}}, 30, wide);
  rig.step();
  const auto newcomer = rig.add({.prompt = {2}}, 0);
  rig.step();
  rig.step();
  EXPECT_TRUE(newcomer->ending);
}

TEST(Scheduler, RequestsOfManyGroupsTakeTurnsWithTheOthersInAFullPool) {
  Rig rig({text_traits()}, {.kv_budget = blocks(1)});
  std::vector<std::string> order;
  for (const std::string name : {"aaa", "bbb", "c"}) {
    const auto request = std::make_shared<RequestState>();
    for (const char letter : name) note_finish(*rig.add({.prompt = {1}}, 5, request), order, {letter});
  }
  rig.drain();
  EXPECT_THAT(order, ElementsAre("a", "b", "c", "a", "b", "a", "b"));
}

TEST(Scheduler, ARequestOfManyGroupsGetsOnAmongEndlessNewcomers) {
  Rig rig({text_traits()}, {.kv_budget = blocks(2)});
  const auto batch = std::make_shared<RequestState>();
  std::shared_ptr<CheckingPolicy> last;
  for (int prompt = 0; prompt < 8; ++prompt) last = rig.add({.prompt = {1}}, 5, batch);
  for (int step = 0; step < 200 && !last->ending; ++step) {
    rig.add({.prompt = {1}}, 1);
    rig.step();
  }
  EXPECT_TRUE(last->ending);
}

TEST(Scheduler, PreemptsTheNewestWhichResumesBeforeLaterArrivals) {
  Rig rig({text_traits()}, {.kv_budget = blocks(2)});
  std::vector<std::string> order;
  note_finish(*rig.add({.prompt = counting(30)}, 20), order, "oldest");
  note_finish(*rig.add({.prompt = counting(30, 100)}, 10), order, "preempted");
  note_finish(*rig.add({.prompt = counting(40, 200)}, 0), order, "late");
  rig.drain();
  EXPECT_THAT(order, ElementsAre("oldest", "preempted", "late"));
  EXPECT_EQ(rig.scheduler.snapshot().models[0].preemptions, 1);
}

TEST(Scheduler, AfterAShrinkAcceptedGroupsRunAloneAndNewOnesAreRefused) {
  Rig rig({text_traits()}, {.kv_budget = blocks(8)});
  const auto first = rig.add({.prompt = counting(70)}, 50);
  const auto second = rig.add({.prompt = counting(70, 100)}, 50);
  rig.step();
  rig.scheduler.set_budget(blocks(1));
  EXPECT_TRUE(rig.scheduler.snapshot().draining);
  EXPECT_THROW(rig.add({.prompt = counting(33)}, 0), Error);
  while (rig.step()) EXPECT_LE(rig.scheduler.snapshot().active_bytes, blocks(4));
  EXPECT_TRUE(first->ending && second->ending);
  EXPECT_FALSE(rig.scheduler.snapshot().draining);
}

TEST(Beams, CopyOnlyFromTheFirstDifference) {
  Group group({.prompt = counting(70), .max_length = 96, .width = 2}, whisper_traits(), nullptr);
  for (Sequence& sequence : group.sequences) sequence.block_table.resize(3);
  const auto copies_for = [&](const Decision& decision) {
    for (Sequence& sequence : group.live()) sequence.num_computed = sequence.length();
    std::vector<BlockCopy> copies;
    group.apply_decision(decision, copies);
    return copies.size();
  };
  EXPECT_EQ(copies_for({{{0, 70, {1}}, {0, 70, {2}}}}), 3);
  EXPECT_EQ(copies_for({{{1, 71, {1}}, {0, 71, {2}}}}), 0);
  EXPECT_EQ(copies_for({{{1, 72, {1}}, {1, 72, {2}}}}), 1);
}

TEST(StepPlanner, AStreamKeepsItsPaceBesideALongPromptAndEncoders) {
  Rig rig({text_traits(), text_traits(), whisper_traits(1, 60)}, {});
  const auto longest_gap = start_stream(rig, 3000);
  const std::vector others = {rig.add({.prompt = counting(2000)}, 0),
                              rig.add({.model = 1, .prompt = counting(2000)}, 0),
                              rig.add({.model = 2, .prompt = {1}}, 30), rig.add({.model = 2, .prompt = {1}}, 30)};
  while (rig.now < 8) ASSERT_TRUE(rig.step());
  for (const auto& other : others) EXPECT_TRUE(other->ending);
  EXPECT_LT(*longest_gap, 0.15);
}

TEST(StepPlanner, AStreamKeepsItsPaceBesideAWideRequestWhoseChoicesTakeTurns) {
  Rig rig({text_traits()}, {});
  rig.token_seconds = 0.004;
  const auto longest_gap = start_stream(rig, 3000);
  const auto wide = std::make_shared<RequestState>();
  std::vector<int> decisions(128);
  for (int& count : decisions) rig.add({.prompt = counting(5)}, 100, wide)->on_decide = [&count] { ++count; };
  while (rig.now < 10) ASSERT_TRUE(rig.step());
  EXPECT_LT(*longest_gap, 0.15);
  EXPECT_THAT(decisions, testing::Each(testing::Ge(8)));
}

TEST(StepPlanner, AWideRequestThatIsAloneGetsWholeSteps) {
  Rig rig({text_traits()}, {});
  const auto wide = std::make_shared<RequestState>();
  for (int choice = 0; choice < 128; ++choice) rig.add({.prompt = {1}}, 10, wide);
  while (rig.step()) EXPECT_EQ(rig.tokens(), 128);
}

TEST(StepPlanner, ACrowdOfShortPromptsGetsLargeSteps) {
  Rig rig({text_traits()}, {});
  rig.token_seconds = 0.003;
  for (int request = 0; request < 16; ++request) rig.add({.prompt = counting(128, 1000 * request)}, 128);
  rig.step();
  EXPECT_EQ(rig.tokens(), 256);
  for (int step = 0; step < 26; ++step) {
    rig.step();
    EXPECT_EQ(rig.tokens(), 64 + 2 + step / 2);
  }
}

TEST(StepPlanner, AShortPromptDoesNotWaitForALongOne) {
  Rig rig({text_traits()}, {});
  std::vector<std::string> order;
  note_finish(*rig.add({.prompt = counting(4000)}, 0), order, "long");
  note_finish(*rig.add({.prompt = counting(200, 5000)}, 5), order, "short");
  rig.drain();
  EXPECT_THAT(order, ElementsAre("short", "long"));
}

TEST(StepPlanner, AShortPromptDoesNotWaitForARequestOfMany) {
  Rig rig({text_traits()}, {});
  const auto batch = std::make_shared<RequestState>();
  for (int prompt = 0; prompt < 64; ++prompt) rig.add({.prompt = counting(200, 1000 * prompt)}, 0, batch);
  const auto newcomer = rig.add({.prompt = counting(200, 100'000)}, 0);
  int steps = 0;
  while (!newcomer->ending && rig.step()) ++steps;
  EXPECT_EQ(steps, 3);  // two half steps, and the one that reports its ending
}

TEST(StepPlanner, MoreRowsThanAStepHoldsTakeTurns) {
  Rig rig({text_traits(1, 4)}, {});
  std::vector<int> decisions(6);
  for (int& count : decisions) rig.add({.prompt = {1}}, 100)->on_decide = [&count] { ++count; };
  for (int step = 0; step < 30; ++step) rig.step();
  EXPECT_THAT(decisions, testing::Each(testing::Ge(15)));
}

TEST(StepPlanner, ClipsThatArriveTogetherShareDecoderSteps) {
  Rig rig({whisper_traits()}, {});
  for (int clip = 0; clip < 8; ++clip) rig.add({.prompt = {1}}, 10);
  while (rig.step()) EXPECT_TRUE(rig.plan.step.slice || rig.tokens() == 8);
}

TEST(StepPlanner, ABackgroundEncoderWaitsForOrdinaryGroupsButNotForEver) {
  Rig rig({whisper_traits()}, {});
  const auto earlier = rig.add({.prompt = {1}}, 10);
  const auto background = rig.add({.prompt = {1}, .background = true}, 10);
  while (rig.step() && !earlier->ending) EXPECT_EQ(background->encoded_stages, 0);
  const auto next = rig.add({.prompt = {1}, .background = true}, 10);
  for (int step = 0; step < 200 && !next->ending; ++step) {
    rig.add({.prompt = {1}}, 10);
    rig.step();
  }
  EXPECT_TRUE(next->ending);
}

}  // namespace
}  // namespace quire::batch
