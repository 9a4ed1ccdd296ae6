#include <gtest/gtest.h>

#include <map>
#include <random>

#include "batch/disk/fake_disk.h"
#include "batch/rig.h"

namespace quire::batch {
namespace {

// Random arrivals, cancellations and resizes against two text models and a speech model.
class Simulation {
 public:
  Simulation(unsigned seed, Bytes prefix_cache, bool speculates = false,
             const std::array<ModelTraits, 2>& text = {text_traits(1), text_traits(3, 24)}, int longest_prompt = 100,
             FakeDisk* disk = nullptr)
      : random_(seed),
        prefix_cache_(prefix_cache),
        speculates_(speculates),
        longest_prompt_(longest_prompt),
        traits_{with_draft_model(text[0], speculates), text[1], whisper_traits(2)},
        disk_(disk),
        rig_(traits_, {pages(60), prefix_cache}, disk) {
    // Clients and operators do not wait for the end of a step.
    rig_.during_step = [this] {
      if (disk_ != nullptr) disk_->work(rig_.scheduler.transfers());
      check_ledger();
      check_that_what_fits_runs();
      if (events_left_ > 0 && below(4) == 0) random_event();
    };
  }

  void run(int events) {
    for (events_left_ = events; events_left_ > 0 && !testing::Test::HasFailure();) {
      if (!step()) random_event();
    }
    while (step() && !testing::Test::HasFailure()) {
    }
    const Snapshot idle = rig_.scheduler.snapshot();
    EXPECT_EQ(idle.active_bytes, 0);
    EXPECT_EQ(idle.requests_running, 0);
    rig_.scheduler.set_budget(0);
    EXPECT_EQ(rig_.scheduler.pool().held_bytes() + rig_.scheduler.pool().spare_bytes(), 0);
    for (const Snapshot::Model& model : idle.models) {
      seen["preemptions"] += static_cast<int>(model.preemptions);
      seen["blocks from disk"] += static_cast<int>(model.restored_tokens / kBlockTokens);
      seen["right guesses"] += static_cast<int>(model.accepted_tokens);
      seen["wrong guesses"] += static_cast<int>(model.drafted_tokens - model.accepted_tokens);
    }
  }

  std::map<std::string, int> seen;

 private:
  static constexpr int kMostOpen = 24;
  // Alone, a group needs under 100 steps, so none may need more than that for each group that can be ahead of it.
  static constexpr int kMostSteps = 100 * kMostOpen;

  struct Open {
    std::shared_ptr<RequestState> request;
    Bytes accepted_bytes;
    int arrival_step;
  };

  static Bytes pages(int count) { return count * page_bytes(); }
  int below(int bound) { return static_cast<int>(random_() % bound); }

  static ModelTraits with_draft_model(ModelTraits traits, bool has_one) {
    traits.has_draft_model = has_one;
    return traits;
  }

  Proposal random_draft() {
    Proposal draft{.room = below(20)};
    for (int count = below(20); count > 0; --count) {
      draft.tokens.push_back(below(6) == 0 ? 1 : 2 * below(2));
      draft.chances.push_back(0.99F);
    }
    return draft;
  }

  bool step() {
    bool stepped = rig_.step();
    while (!stepped && disk_ != nullptr && disk_->work(rig_.scheduler.transfers())) stepped = rig_.step();
    ++steps_;
    if (!stepped && !open_.empty()) ADD_FAILURE() << "idle with work to do";
    if (!open_.empty()) {
      const int age = steps_ - open_.begin()->second.arrival_step;
      seen["most steps for one group"] = std::max(seen["most steps for one group"], age);
      if (age > kMostSteps) ADD_FAILURE() << "a group starves";
    }
    return stepped;
  }

  void random_event() {
    const int kind = below(100);
    if (kind < 6) {
      resize();
    } else if (kind < 18 && !open_.empty()) {
      ++seen["cancellations"];
      rig_.scheduler.cancel(*std::next(open_.begin(), below(static_cast<int>(open_.size())))->second.request);
    } else if (open_.size() < kMostOpen) {
      arrive();
    } else {
      return;
    }
    --events_left_;
  }

  void resize() {
    ++seen["resizes"];
    rig_.scheduler.set_budget(below(10) == 0 ? std::nullopt : std::optional(pages(4 + below(60))));
    active_at_resize_ = rig_.scheduler.snapshot().active_bytes;
  }

  void arrive() {
    ++seen["arrivals"];
    const auto request = std::make_shared<RequestState>();
    Work work{.model = below(3), .prompt = counting(1 + below(longest_prompt_), below(3))};
    const bool window = work.model == 2;
    if (below(2) == 0) work.prompt[below(static_cast<int>(work.prompt.size()))] = -1;
    if (below(8) == 0) work.outputs_from = below(static_cast<int>(work.prompt.size()));
    work.max_length = static_cast<int>(work.prompt.size()) + below(70);
    work.width = window ? 1 + below(4) : 1;
    work.background = window && below(3) == 0;
    const execution::CacheShape& shape = traits_[work.model].cache;
    const int blocks = (work.max_length + 31) / 32;
    const int window_blocks = std::min(blocks, (shape.window + 30) / 32 + 8);
    const Bytes bytes = shape.block_bytes * ((window ? 3 : 0) + work.width * blocks) +
                        shape.window_block_bytes * window_blocks + shape.state_bytes;
    if (shape.forgets() && below(2) == 0) work.resume_hints = {below(static_cast<int>(work.prompt.size()))};
    if (!rig_.scheduler.pool().within_budget(bytes)) {
      ++seen["refusals"];
      EXPECT_THROW(rig_.add(work, 0, request), Error);
      return;
    }
    for (int count = below(8) == 0 ? 3 : 1; count > 0; --count) {
      open_[++serial_] = {request, bytes, steps_};
      const auto policy = rig_.add(work, below(8), request, random_());
      if (speculates_ && !window) policy->make_draft = [this] { return random_draft(); };
      policy->on_finish = [this, serial = serial_](const Ending& ending) {
        const bool cancelled = ending.cause == Ending::Cause::cancelled;
        EXPECT_TRUE(cancelled ? open_[serial].request->is_cancelled : ending.cause == Ending::Cause::done);
        seen["prefix hits"] += ending.cached_tokens > 0;
        open_.erase(serial);
      };
    }
  }

  // Room is kept free only while windows end, or for a step after a preemption has made more than was needed.
  void check_that_what_fits_runs() {
    const Snapshot now = rig_.scheduler.snapshot();
    std::uint64_t preemptions = 0;
    for (const Snapshot::Model& model : now.models) preemptions += model.preemptions;
    const bool preempted = std::exchange(preemptions_, preemptions) != preemptions;
    if (preempted || now.models[2].active_bytes > 0) return;
    seen["steps with a waiter"] += std::cmp_greater(open_.size(), now.requests_running);
    EXPECT_FALSE(rig_.scheduler.a_waiter_fits());
  }

  void check_ledger() {
    const BlockPool& pool = rig_.scheduler.pool();
    const Snapshot now = rig_.scheduler.snapshot();
    if (now.cached_bytes > prefix_cache_) ADD_FAILURE() << "the prefix cache is over its cap";
    if (pool.within_budget(pool.held_bytes() + pool.spare_bytes())) {
      active_at_resize_ = 0;
      return;
    }
    // Draining: nothing but what accepted groups held at the resize, or one group alone at its accepted size.
    ++seen["steps while draining"];
    Bytes allowed = active_at_resize_;
    for (const auto& [serial, open] : open_) {
      if (now.requests_running == 1 && open.request->running_groups == 1)
        allowed = std::max(allowed, open.accepted_bytes);
    }
    EXPECT_TRUE(now.draining);
    EXPECT_LE(pool.held_bytes() + pool.spare_bytes(), std::min(allowed, now.active_bytes));
  }

  std::mt19937 random_;
  Bytes prefix_cache_;
  bool speculates_;
  int longest_prompt_;
  std::vector<ModelTraits> traits_;
  FakeDisk* disk_;
  Rig rig_;
  std::map<int, Open> open_;  // oldest first
  int events_left_ = 0;
  int serial_ = 0;
  int steps_ = 0;
  std::uint64_t preemptions_ = 0;
  Bytes active_at_resize_ = 0;
};

TEST(Simulation, KeepsItsPromisesOver100000Events) {
  std::map<std::string, int> seen;
  for (const auto& [seed, prefix_cache] : {std::pair(1U, kGiB), {2U, kGiB}, {3U, 8 * page_bytes()}, {4U, 0}}) {
    Simulation simulation(seed, prefix_cache);
    simulation.run(25'000);
    for (const auto& [what, count] : simulation.seen) {
      seen[what] = what.starts_with("most") ? std::max(seen[what], count) : seen[what] + count;
    }
  }
  EXPECT_EQ(seen["arrivals"] + seen["cancellations"] + seen["resizes"], 100'000);
  for (const char* what : {"preemptions", "prefix hits", "refusals", "steps while draining", "steps with a waiter"})
    EXPECT_GT(seen[what], 500) << what;
  for (const auto& [what, count] : seen) std::cout << what << ": " << count << '\n';
}

TEST(Simulation, KeepsItsPromisesWhileGuessing) {
  Simulation simulation(5, kGiB, /*speculates=*/true);
  simulation.run(20'000);
  for (const char* what : {"right guesses", "wrong guesses", "prefix hits", "preemptions"})
    EXPECT_GT(simulation.seen[what], 500) << what;
}

TEST(Simulation, KeepsItsPromisesWithWindowsAndRecurrentState) {
  const std::array<ModelTraits, 2> apart{forgetful_traits(0, 3), forgetful_traits(70, 0)};
  std::array<ModelTraits, 2> together{forgetful_traits(9, 2), forgetful_traits(33, 1, 100)};
  together[1].longest_short_sequence = 200;
  for (const auto& [seed, prefix_cache, text] :
       {std::tuple(6U, kGiB, apart), {7U, kGiB, together}, {8U, 12 * page_bytes(), together}, {9U, 0, apart}}) {
    Simulation simulation(seed, prefix_cache, /*speculates=*/true, text, /*longest_prompt=*/500);
    simulation.run(4000);
    for (const char* what : {"right guesses", "wrong guesses", "preemptions"})
      EXPECT_GT(simulation.seen[what], 20) << what;
    EXPECT_EQ(simulation.seen["prefix hits"] > 20, prefix_cache > 0);
  }
}

TEST(Simulation, KeepsItsPromisesWithADiskThatLagsAndLosesBlocks) {
  std::array<ModelTraits, 2> forgetful{forgetful_traits(9, 2), forgetful_traits(70, 0)};
  forgetful[1].longest_short_sequence = 200;
  for (const auto& [seed, text] : {std::pair(10U, forgetful), {11U, {text_traits(1), forgetful_traits(0, 1)}}}) {
    FakeDisk disk(seed);
    Simulation simulation(seed, 16 * page_bytes(), /*speculates=*/true, text, /*longest_prompt=*/500, &disk);
    simulation.run(3000);
    EXPECT_GT(simulation.seen["blocks from disk"], 500);
    EXPECT_GT(disk.failed_restores, 5);
  }
}

}  // namespace
}  // namespace quire::batch
