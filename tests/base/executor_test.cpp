#include "base/executor.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <numeric>
#include <optional>
#include <vector>

namespace quire {
namespace {

TEST(Executor, JoinsOnlyAfterTheJobsThatItGaveToAnother) {
  Executor other(1);
  std::promise<void> short_job;
  const std::shared_future<void> passed = short_job.get_future();
  std::atomic<int> came_back = 0;
  {
    Executor executor(1);
    for (int job = 0; job < 5; ++job) {
      executor.post_to(other, [&] {
        passed.wait();
        executor.post([&] { ++came_back; });
      });
    }
    executor.post([&] { short_job.set_value(); });
  }
  EXPECT_EQ(came_back, 5);
}

TEST(Strand, RunsItsJobsInOrderAndMayOutliveItsExecutor) {
  std::vector<int> order;
  std::optional<Strand> strand;
  {
    Executor executor(4);
    Strand& jobs = strand.emplace(executor);
    for (int job = 0; job < 1000; ++job) jobs.post([&order, job] { order.push_back(job); });
  }
  std::vector<int> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
}

}  // namespace
}  // namespace quire
