#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace quire::runtime {

// Runs jobs on a few threads, first come first served, except that long jobs get only half of the threads.
class JobQueue {
 public:
  explicit JobQueue(int threads);
  // Runs the jobs that are left, and those that they post.
  ~JobQueue();

  void post(std::function<void()> job, bool is_long);

 private:
  struct Job {
    std::function<void()> run;
    bool is_long;
  };

  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Job> jobs_;
  int room_for_long_jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace quire::runtime
