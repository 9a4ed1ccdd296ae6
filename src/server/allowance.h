#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "base/bytes.h"

namespace quire::server {

// The memory that requests may hold outside the KV pool. Nobody waits while holding a share, so it cannot deadlock.
// Safe from any thread.
class Allowance {
 public:
  void set_total(Bytes total);
  Bytes total() const;
  Bytes used() const;

  bool try_take(Bytes bytes);
  // Calls `granted` once the bytes are taken for it, on the thread that freed them. `bytes` is at most total().
  void wait_for(const void* owner, Bytes bytes, std::function<void()> granted);
  void stop_waiting(const void* owner);
  void give_back(Bytes bytes);

 private:
  // Small requests pass a large one that waits, but only so often.
  static constexpr int kMaxOvertakes = 256;

  struct Waiter {
    const void* owner;
    Bytes bytes;
    std::function<void()> granted;
  };

  bool take_locked(Bytes bytes, bool is_first);
  void serve_waiters(std::unique_lock<std::mutex> lock);

  mutable std::mutex mutex_;
  Bytes total_ = 0;
  Bytes used_ = 0;
  std::list<Waiter> waiters_;
  int overtakes_ = 0;  // of the first waiter
};

}  // namespace quire::server
