#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace quire::tasks {

// Runs jobs on a few threads, first come first served.
class JobQueue {
 public:
  explicit JobQueue(int threads);
  // Runs the jobs that are left, and those that they post.
  ~JobQueue();

  void post(std::function<void()> job);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace quire::tasks
