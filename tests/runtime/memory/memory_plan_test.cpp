#include "runtime/memory/memory_plan.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "runtime/memory/model_needs.h"
#include "support/errors.h"

namespace quire::runtime {
namespace {

using ::testing::HasSubstr;

constexpr KvBudget kAutomaticBudget{};
constexpr KvBudget kNoBudget{KvBudget::Kind::none};
constexpr KvBudget fixed_budget(Bytes bytes) { return {KvBudget::Kind::fixed, bytes}; }

MemoryPlan plan_of_two(std::optional<Bytes> limit, std::optional<Bytes> available, bool estimated = true) {
  const ModelNeeds text{.name = "text",
                        .weights = 150 * kMiB,
                        .scratch = 10 * kMiB,
                        .cache = {.block_bytes = kMiB},
                        .context = 1024,
                        .activation = {estimated ? std::optional(6 * kMiB) : std::nullopt, "no n_layer"}};
  const ModelNeeds speech{.name = "speech",
                          .kind = ModelKind::asr,
                          .weights = 50 * kMiB,
                          .scratch = 20 * kMiB,
                          .cache = {.block_bytes = 192 * kKiB, .cross_blocks = 47},
                          .context = 448,
                          .reserves_whole_context = true,
                          .activation = {4 * kMiB}};
  return {{text, speech}, {.memory_limit = limit, .tts_jobs = 2}, available};
}

// The same two models, with their KV pool on a board whose own pool has 100 MiB left.
MemoryPlan plan_on_board(std::optional<Bytes> limit, bool in_host_memory) {
  MemoryPlan plan = plan_of_two(limit, 8 * kGiB);
  plan.device = {.pool = {.backend = "board",
                          .size_option = "--board-pool",
                          .limit = 400 * kMiB,
                          .in_host_memory = in_host_memory,
                          .holds_kv = true,
                          .most_blocks = 3072,
                          .card_bytes = kGiB},
                 .used = 300 * kMiB};
  return plan;
}

TEST(MemoryPlan, KeepsAKvPoolOnTheBoardWithinBothMemories) {
  const MemoryPlan roomy = plan_on_board(std::nullopt, /*in_host_memory=*/true);
  for (const KvBudget budget : {kAutomaticBudget, kNoBudget, fixed_budget(kGiB)})
    EXPECT_EQ(roomy.cap_for(budget).bytes, 100 * kMiB);
  EXPECT_EQ(roomy.cap_for(fixed_budget(20 * kMiB)).bytes, 20 * kMiB);
  MemoryPlan tight = plan_on_board(kGiB, /*in_host_memory=*/true);
  tight.limit = tight.held() + tight.set_aside() + 30 * kMiB;
  EXPECT_EQ(tight.cap_for(fixed_budget(kGiB)).bytes, 30 * kMiB);
}

TEST(MemoryPlan, BoundsAKvPoolOnACardByTheCardAlone) {
  MemoryPlan plan = plan_on_board(kGiB, /*in_host_memory=*/false);
  plan.limit = plan.held() + plan.set_aside() + kMiB;
  EXPECT_EQ(plan.cap_for(fixed_budget(kGiB)).bytes, 100 * kMiB);
  EXPECT_EQ(plan.refusal(fixed_budget(kGiB)), std::nullopt);
  ASSERT_TRUE(plan.device);
  accel::DevicePool& pool = plan.device->pool;
  pool.card_bytes = 360 * kMiB;
  EXPECT_EQ(plan.cap_for(kAutomaticBudget).bytes, 60 * kMiB);
  pool.most_blocks = 100;
  EXPECT_EQ(plan.cap_for(kAutomaticBudget).bytes, 100 * plan.models[1].cache.block_bytes);
  // Recurrent states stay on the host.
  plan.models[0].cache.state_bytes = kKiB;
  EXPECT_EQ(plan.cap_for(fixed_budget(kGiB)).bytes, kMiB);
}

TEST(ModelNeeds, CountWhatEachThreadKeepsForAttentionAndSampling) {
  constexpr int kContext = 131072;
  constexpr int kVocabulary = 151936;
  const execution::Config config({{"model_type", "qwen2"},
                                  {"hidden_size", 64},
                                  {"num_attention_heads", 1},
                                  {"intermediate_size", 64},
                                  {"max_position_embeddings", kContext},
                                  {"vocab_size", kVocabulary}},
                                 "config.json");
  const auto scratch = [&](int threads) { return needs_of({config}, {}, {.backend = {.threads = threads}}).scratch; };
  // Partial results of 24 queries for each 512 keys, and two rows of the vocabulary.
  EXPECT_GE(scratch(64) - scratch(1), 63 * sizeof(float) * (kContext / 512 * 24 * 64 + 2 * kVocabulary));
}

TEST(MemoryPlan, AutoCoversAllModels) {
  EXPECT_EQ(plan_of_two(std::nullopt, 12010 * kMiB).cap_for(kAutomaticBudget).bytes, (10000 - 200) * kMiB);
  EXPECT_EQ(plan_of_two(6010 * kMiB, 12010 * kMiB).cap_for(kAutomaticBudget).bytes, (5000 - 200) * kMiB);
}

TEST(MemoryPlan, NoBudgetTakesTheTotalOverTheLimit) {
  for (const bool estimated : {true, false}) {
    for (const std::optional<Bytes> available : {std::optional(64 * kGiB), std::optional<Bytes>()}) {
      for (const KvBudget budget : {kAutomaticBudget, fixed_budget(kGiB)}) {
        const MemoryPlan plan = plan_of_two(400 * kMiB, available, estimated);
        EXPECT_EQ(plan.cap_for(budget).bytes, 400 * kMiB - plan.held() - plan.set_aside());
        EXPECT_FALSE(plan.cap_for(budget).failed_open);
      }
    }
  }
  EXPECT_ERROR(plan_of_two(kGiB, kGiB).cap_for(kNoBudget), "cannot be none under a memory limit");
}

TEST(MemoryPlan, AutoFailsOpenAndAnExplicitBudgetStillBinds) {
  for (const MemoryPlan& plan : {plan_of_two(std::nullopt, kGiB, false), plan_of_two(std::nullopt, std::nullopt)}) {
    EXPECT_EQ(plan.cap_for(kAutomaticBudget).bytes, std::nullopt);
    EXPECT_TRUE(plan.cap_for(kAutomaticBudget).failed_open);
    EXPECT_EQ(plan.refusal(kAutomaticBudget), std::nullopt);
    EXPECT_EQ(plan.cap_for(fixed_budget(kMiB)).bytes, kMiB);
    EXPECT_FALSE(plan.cap_for(kNoBudget).failed_open);
  }
}

TEST(MemoryPlan, RefusesExactlyWhenOneRequestHasNoRoom) {
  const MemoryPlan roomy = plan_of_two(400 * kMiB, kGiB);
  const Bytes least = roomy.held() + roomy.set_aside() + (47 + 14) * 192 * kKiB;
  EXPECT_EQ(plan_of_two(least, kGiB).refusal(kAutomaticBudget), std::nullopt);
  for (const KvBudget budget : {kAutomaticBudget, fixed_budget(kGiB)}) {
    EXPECT_THAT(plan_of_two(least - 1, kGiB).refusal(budget).value_or(""),
                ::testing::AllOf(HasSubstr("weights take 200.0 MiB"), HasSubstr("to speech needs 11.4 MiB")));
  }
  EXPECT_THAT(plan_of_two(std::nullopt, 200 * kMiB).refusal(kAutomaticBudget).value_or(""),
              HasSubstr("available memory of 200.0 MiB"));
  EXPECT_EQ(plan_of_two(std::nullopt, 200 * kMiB).refusal(fixed_budget(kMiB)), std::nullopt);
}

}  // namespace
}  // namespace quire::runtime
