#include "runtime/service.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "support/files.h"

namespace quire::runtime {
namespace {

TEST(Service, RunsAShortJobPastMoreLongOnesThanItHasThreads) {
  constexpr int kLongJobs = 16;
  std::promise<void> short_job;
  const std::shared_future<void> passed = short_job.get_future();
  std::atomic<int> ended = 0;
  {
    Service service({.models = {{.name = "gpt2", .source = testing::fixture("models") / "gpt2"}}});
    const auto long_job = [&] {
      passed.wait();
      ++ended;
    };
    for (int job = 0; job < kLongJobs; ++job) service.post(long_job, /*is_long=*/true);
    service.post([&] { short_job.set_value(); });
  }
  EXPECT_EQ(ended, kLongJobs);
}

}  // namespace
}  // namespace quire::runtime
