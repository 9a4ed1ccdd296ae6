#include "accel/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>

#include "support/errors.h"

namespace quire::accel {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndOneAtATimeOnEachThread) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    ASSERT_EQ(pool.size(), threads);
    std::vector<std::atomic<bool>> busy(threads);
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> runs(job % 13);
      pool.run(job % 13, [&](int task, int thread) {
        EXPECT_FALSE(busy.at(thread).exchange(true));
        ++runs.at(task);
        busy[thread] = false;
      });
      ASSERT_EQ(runs, std::vector<int>(job % 13, 1));
    }
  }
}

// Each task waits for all the others, so the job ends only if every sleeper wakes.
TEST(ThreadPool, WakesSleepingWorkersAndWaitsForSlowOnes) {
  ThreadPool pool(3);
  for (int job = 0; job < 5; ++job) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    std::latch all_started(3);
    std::atomic<int> finished = 0;
    pool.run(3, [&](int, int thread) {
      all_started.arrive_and_wait();
      if (thread != 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
      ++finished;
    });
    EXPECT_EQ(finished, 3);
  }
}

TEST(ThreadPool, RethrowsAFailureAndGoesOn) {
  ThreadPool pool(3);
  const auto failing = [](int task, int) {
    if (task == 17) reject("task {} failed", task);
  };
  EXPECT_ERROR(pool.run(40, failing), "task 17 failed");
  std::atomic<int> sum = 0;
  pool.run(40, [&](int task, int) { sum += task; });
  EXPECT_EQ(sum, 780);
}

TEST(ThreadPool, RunsEveryTaskWithFewerThreadsAndThenWithAll) {
  ThreadPool pool(4);
  for (const int most : {1, 2, 4, 1}) {
    pool.use_at_most(most);
    std::atomic<int> sum = 0;
    pool.run(100, [&](int task, int thread) {
      sum += task;
      EXPECT_TRUE(most > 1 || thread == 0);
    });
    EXPECT_EQ(sum, 4950);
  }
}

}  // namespace
}  // namespace quire::accel
