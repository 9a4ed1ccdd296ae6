#include "batch/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <semaphore>
#include <thread>

#include "batch/fakes.h"

namespace quire::batch {
namespace {

using testing::HasSubstr;
using Cause = Ending::Cause;

constexpr int kEndless = 1'000'000;

struct Job {
  explicit Job(int prompt, int decisions, int model = 0)
      : work{.model = model, .prompt = counting(prompt), .max_length = prompt + decisions, .width = 1 + model},
        policy(std::make_shared<CheckingPolicy>(work, model, decisions)) {
    work.policy = policy;
    const auto promise = std::make_shared<std::promise<Ending>>();
    ending = promise->get_future().share();
    policy->on_finish = [promise](const Ending& how) { promise->set_value(how); };
  }

  Cause cause() const { return ending.get().cause; }
  Error error() const { return ending.get().error.value_or(Error(Fault::usage, "no error")); }

  Work work;
  std::shared_ptr<CheckingPolicy> policy;
  std::shared_future<Ending> ending;
};

template <typename Action>
Error error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return {Fault::usage, "no error"};
}

class EngineTest : public testing::Test {
 protected:
  Engine start(const EngineOptions& options = {}) {
    return {{text.engine_model("text"), speech.engine_model("speech")}, options};
  }

  HashingRunner text{text_traits()};
  HashingRunner speech{whisper_traits()};
};

TEST_F(EngineTest, ASpareRequestTakesNoPlaceInTheQueueAndIsRefusedBesideOtherWork) {
  Engine engine = start({.max_queue = 1});
  const auto spare = engine.open_spare_request();
  ASSERT_NE(spare, nullptr);
  EXPECT_EQ(engine.snapshot().requests_waiting, 0);
  const Job job(4, kEndless);
  engine.open_request()->submit({job.work});
  EXPECT_EQ(engine.open_spare_request(), nullptr);
}

TEST_F(EngineTest, BlocksAndCountsAreBackWhenAPolicyHearsOfItsEnding) {
  Engine engine = start();
  std::atomic<int> steps = 0;
  engine.observe_steps([&](int, auto) { ++steps; });
  const Job job(40, 10);
  std::shared_ptr<Request> request = engine.open_request();
  EXPECT_FALSE(request->queue_time());
  request->submit({job.work});
  EXPECT_EQ(job.cause(), Cause::done);
  EXPECT_TRUE(request->queue_time());
  EXPECT_EQ(engine.snapshot().requests_waiting, 1);
  request.reset();
  const Snapshot idle = engine.snapshot();
  EXPECT_EQ(idle.active_bytes, 0);
  EXPECT_EQ(idle.cached_bytes, page_bytes());
  EXPECT_EQ(idle.requests_running + idle.requests_waiting, 0);
  EXPECT_EQ(steps, 11);
}

TEST_F(EngineTest, RefusesAllOfASubmissionWhenOneGroupCanNeverFit) {
  Engine engine = start({.kv_budget = 8 * page_bytes()});
  const Job small(5, 1);
  const Job large(200, 100);
  const auto request = engine.open_request();
  const Error error = error_of([&] { request->submit({small.work, large.work}); });
  EXPECT_EQ(error.fault(), Fault::invalid);
  EXPECT_THAT(error.what(), testing::AllOf(HasSubstr("300 tokens"), HasSubstr("256 tokens")));
  request->submit({small.work});
  EXPECT_EQ(small.cause(), Cause::done);
}

TEST_F(EngineTest, ARequestKeepsTheBudgetUnderWhichItWasAccepted) {
  Engine engine = start({.kv_budget = 8 * page_bytes()});
  const auto request = engine.open_request();
  engine.set_budget(page_bytes());
  EXPECT_EQ(request->longest_sequence(0), 256);
  EXPECT_EQ(engine.open_request()->longest_sequence(0), 32);
  const Job job(200, 56);
  request->submit({job.work});
  EXPECT_EQ(job.cause(), Cause::done);
}

TEST_F(EngineTest, AModelComesAndGoesWithAllItsBlocks) {
  Engine engine({text.engine_model("text")}, {});
  for (int round = 0; round < 2; ++round) {
    HashingRunner guest(text_traits());
    engine.add_model(3, guest.engine_model("guest"));
    Job job(100, 5);
    job.work.model = 3;
    engine.open_request()->submit({job.work});
    EXPECT_TRUE(engine.remove_model(3));
    EXPECT_EQ(job.cause(), Cause::done);
    EXPECT_EQ(job.ending.get().cached_tokens, 0);
    for (BlockId block = 0; block < 4; ++block) EXPECT_FALSE(guest.store.is_allocated(block));
    EXPECT_EQ(engine.snapshot().models.size(), 1);
    EXPECT_EQ(error_of([&] { engine.open_request()->submit({job.work}); }).fault(), Fault::internal);
  }
}

TEST_F(EngineTest, AGroupThatOutgrowsItsCeilingWaitsForItToRiseAndLetsOthersRun) {
  Engine engine = start();
  engine.set_budget(2 * page_bytes(), {{0, {.reach = 8 * page_bytes(), .ceiling = 3 * page_bytes()}}});
  const Job large(40, 200);
  engine.open_request()->submit({large.work});
  while (engine.snapshot().models[0].largest_group <= 3 * page_bytes()) std::this_thread::yield();
  const Job small(5, 5);
  engine.open_request()->submit({small.work});
  EXPECT_EQ(small.cause(), Cause::done);
  EXPECT_EQ(engine.snapshot().active_bytes, 0);
  EXPECT_EQ(engine.snapshot().models[0].largest_group, 4 * page_bytes());
  engine.set_budget(8 * page_bytes());
  EXPECT_EQ(large.cause(), Cause::done);
}

TEST_F(EngineTest, TheQueueIsBoundedAndNoCallWaitsForAStep) {
  std::counting_semaphore<> entered(0);
  std::counting_semaphore<> proceed(0);
  text.on_run = [&](auto) {
    entered.release();
    proceed.acquire();
  };
  Engine engine = start({.max_queue = 1});
  const Job job(5, kEndless);
  const auto running = engine.open_request();
  running->submit({job.work});
  entered.acquire();
  const auto waiting = engine.open_request();
  EXPECT_EQ(error_of([&] { engine.open_request(); }).fault(), Fault::busy);
  engine.set_budget(0);
  EXPECT_TRUE(engine.snapshot().draining);
  running->cancel();
  proceed.release();
  EXPECT_EQ(job.cause(), Cause::cancelled);
  const Job later(5, 1);
  running->submit({later.work});
  EXPECT_EQ(later.cause(), Cause::cancelled);
}

TEST_F(EngineTest, ARunnersErrorFailsItsStepAndOnlyALostDeviceIsRemembered) {
  std::vector faults = {Fault::unavailable, Fault::internal};
  text.on_run = [&](auto) {
    if (faults.empty()) return;
    const Fault fault = faults.back();
    faults.pop_back();
    fail(fault, "the device is gone");
  };
  Engine engine = start();
  for (const Fault fault : {Fault::internal, Fault::unavailable}) {
    const Job job(40, 1);
    engine.open_request()->submit({job.work});
    EXPECT_EQ(job.error().fault(), fault);
    EXPECT_EQ(engine.snapshot().failure.has_value(), fault == Fault::unavailable);
  }
  const Job job(40, 1);
  engine.open_request()->submit({job.work});
  EXPECT_EQ(job.cause(), Cause::done);
  EXPECT_EQ(job.ending.get().cached_tokens, 0) << "a failed step's blocks are not shared";
  EXPECT_EQ(engine.snapshot().failure, "the device is gone");
}

TEST_F(EngineTest, APolicysErrorFailsOnlyItsGroup) {
  Engine engine = start();
  const Job throws(5, 10);
  throws.policy->on_decide = [] { throw std::runtime_error("no token is allowed"); };
  Job overruns(5, 10);
  overruns.work.max_length = 6;
  const Job sound(5, 10);
  engine.open_request()->submit({throws.work, overruns.work, sound.work});
  EXPECT_STREQ(throws.error().what(), "no token is allowed");
  EXPECT_EQ(overruns.error().fault(), Fault::internal);
  EXPECT_EQ(sound.cause(), Cause::done);
}

TEST_F(EngineTest, StopFailsWhatIsUnfinishedAndARequestMayOutliveTheEngine) {
  std::shared_ptr<Request> request;
  const Job job(5, kEndless);
  {
    Engine engine = start();
    request = engine.open_request();
    request->submit({job.work});
    engine.stop();
    EXPECT_EQ(engine.snapshot().active_bytes, 0);
  }
  EXPECT_EQ(job.error().fault(), Fault::unavailable);
  EXPECT_EQ(error_of([&] { request->submit({Job(5, 1).work}); }).fault(), Fault::unavailable);
}

TEST_F(EngineTest, ServesManyThreadsThatCancelAndResize) {
  Engine engine = start({.kv_budget = 16 * page_bytes()});
  const auto request = [&](unsigned seed) {
    std::minstd_rand random(seed);
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    for (int round = 0; round < 100; ++round) {
      const Job job(1 + below(60), below(60), below(2));
      const auto request = engine.open_request();
      // Policies call the engine, and own their request.
      job.policy->on_decide = [&engine, request] { EXPECT_GT(engine.snapshot().requests_running, 0); };
      request->submit({job.work});
      if (below(4) == 0) request->cancel();
      if (below(4) == 0) engine.set_budget((11 + below(10)) * page_bytes());
      EXPECT_TRUE(job.cause() == Cause::done || (job.cause() == Cause::cancelled && request->cancelled()));
    }
  };
  {
    std::vector<std::jthread> threads(6);
    for (unsigned seed = 1; std::jthread & thread : threads) thread = std::jthread(request, seed++);
  }
  engine.stop();
  const Snapshot idle = engine.snapshot();
  EXPECT_EQ(idle.active_bytes, 0);
  EXPECT_EQ(idle.requests_running + idle.requests_waiting, 0);
}

}  // namespace
}  // namespace quire::batch
