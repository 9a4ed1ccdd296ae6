#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

namespace quire::cli {

// Brings events to the main thread from the engine and the workers, which must not wait for a terminal.
template <typename Event>
class Mailbox {
 public:
  void push(Event event) {
    const std::scoped_lock lock(mutex_);
    events_.push_back(std::move(event));
    arrived_.notify_one();
  }

  Event take() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [this] { return !events_.empty(); });
    return pop();
  }

  // Empty once `gives_up` is true. It is polled, since a signal handler cannot wake a condition variable.
  std::optional<Event> take_unless(const std::function<bool()>& gives_up) {
    std::unique_lock lock(mutex_);
    while (!gives_up()) {
      if (!events_.empty()) return pop();
      arrived_.wait_for(lock, std::chrono::milliseconds(50));
    }
    return std::nullopt;
  }

 private:
  Event pop() {
    Event event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Event> events_;
};

}  // namespace quire::cli
