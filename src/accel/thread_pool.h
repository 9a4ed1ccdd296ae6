#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace quire::accel {

// Memory that a thread will probably read next: [next, end), and the same run in each later stream.
struct alignas(64) PrefetchRange {
  const std::byte* next = nullptr;
  const std::byte* end = nullptr;
  int streams = 0;
  std::ptrdiff_t stream_bytes = 0;
};

// Runs the tasks of one job at a time. The caller works too, and waits only for tasks that were taken, so a worker
// that the system has put aside holds nobody up. Idle threads spin for microseconds and then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }
  // Lets only that many threads work, the caller included, which leaves processors to another pool. Results and size()
  // stay the same.
  void use_at_most(int threads);

  // Calls body(task, thread) for each task in [0, tasks), and rethrows the first exception once all have ended.
  template <typename Body>
  void run(int tasks, const Body& body) {
    if (tasks == 1 || in_use_.load(std::memory_order_relaxed) == 1) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
    } else if (tasks > 0) {
      share({[](const void* self, int task, int thread) { (*static_cast<const Body*>(self))(task, thread); }, &body,
             tasks});
    }
  }

  // For `thread` to call. It fetches that memory into its cache whenever it would otherwise spin.
  void expect(int thread, const PrefetchRange& upcoming) { upcoming_[thread] = upcoming; }

 private:
  struct Job {
    void (*call)(const void* body, int task, int thread);
    const void* body;
    int tasks;
  };

  void share(const Job& job);
  void take_tasks(int thread);
  void work(int thread);
  void stop();

  // A thread reads job_ only while it holds one of its tasks, and the job outlives those.
  alignas(64) std::atomic<int> untaken_{0};
  Job job_{};
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<int> alarm_{0};
  std::atomic<bool> caller_sleeps_{false};
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<int> in_use_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<PrefetchRange> upcoming_;  // [thread]
  std::vector<std::thread> workers_;
};

}  // namespace quire::accel
