#pragma once

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace quire::server {

// The way to a connection from other threads. Its lock is never held during a write, so the engine may use it.
class Inbox {
 public:
  using Step = std::function<void()>;

  // `wake` asks the I/O thread to look at the connection. It is never called after close().
  explicit Inbox(Step wake) : wake_(std::move(wake)) {}

  void wake() {
    const std::scoped_lock lock(mutex_);
    if (wake_) wake_();
  }

  void post(Step step) {
    const std::scoped_lock lock(mutex_);
    if (!wake_) return;
    steps_.push_back(std::move(step));
    if (steps_.size() == 1) wake_();
  }

  // These two are for the I/O thread.

  void run_posted() {
    for (const Step& step : take()) step();
  }

  void close() {
    {
      const std::scoped_lock lock(mutex_);
      wake_ = nullptr;
    }
    take();
  }

 private:
  std::vector<Step> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(steps_, {});
  }

  std::mutex mutex_;
  Step wake_;
  std::vector<Step> steps_;
};

}  // namespace quire::server
