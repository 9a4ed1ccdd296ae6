#include "runtime/job_queue.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

namespace quire::runtime {
namespace {

TEST(JobQueue, AShortJobPassesLongOnesWhichAllRunInTheEnd) {
  std::promise<void> short_job;
  const std::shared_future<void> passed = short_job.get_future();
  std::atomic<int> were_passed = 0;
  const auto long_job = [&] { were_passed += passed.wait_for(std::chrono::minutes(1)) == std::future_status::ready; };
  {
    JobQueue queue(4);
    for (int job = 0; job < 5; ++job) queue.post(long_job, /*is_long=*/true);
    queue.post([&] { short_job.set_value(); }, /*is_long=*/false);
  }
  EXPECT_EQ(were_passed, 5);
}

}  // namespace
}  // namespace quire::runtime
