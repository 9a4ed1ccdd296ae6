#pragma once

#include <functional>
#include <memory>

// Asio's thread pool and strand, behind a header that is quick to compile. Jobs must not throw.
namespace quire {

// Runs jobs on a few threads, first come first served. Safe from any thread.
class Executor {
 public:
  explicit Executor(int threads);
  ~Executor() { join(); }

  void post(std::function<void()> job);
  // Runs `job` on another executor, but counts it as work of this one, so that join() waits for it.
  void post_to(Executor& other, std::function<void()> job);
  // Runs the jobs that are left, and those that they post, and ends the threads.
  void join();

 private:
  friend class Strand;
  struct Pool;
  std::shared_ptr<Pool> pool_;
};

// Runs its jobs on an executor one at a time, in the order given. It may outlive the executor.
class Strand {
 public:
  explicit Strand(Executor& executor);
  ~Strand();

  void post(std::function<void()> job);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quire
