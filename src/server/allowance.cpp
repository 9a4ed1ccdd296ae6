#include "server/allowance.h"

namespace quire::server {

void Allowance::set_total(Bytes total) {
  std::unique_lock lock(mutex_);
  total_ = total;
  serve_waiters(std::move(lock));
}

Bytes Allowance::total() const {
  const std::scoped_lock lock(mutex_);
  return total_;
}

Bytes Allowance::used() const {
  const std::scoped_lock lock(mutex_);
  return used_;
}

bool Allowance::try_take(Bytes bytes) {
  const std::scoped_lock lock(mutex_);
  return take_locked(bytes, waiters_.empty());
}

void Allowance::wait_for(const void* owner, Bytes bytes, std::function<void()> granted) {
  std::unique_lock lock(mutex_);
  waiters_.push_back({owner, bytes, std::move(granted)});
  serve_waiters(std::move(lock));
}

void Allowance::stop_waiting(const void* owner) {
  std::list<Waiter> leaving;  // destroyed after the lock is released: a callback may own a share
  std::unique_lock lock(mutex_);
  for (auto waiter = waiters_.begin(); waiter != waiters_.end(); ++waiter) {
    if (waiter->owner != owner) continue;
    if (waiter == waiters_.begin()) overtakes_ = 0;
    leaving.splice(leaving.end(), waiters_, waiter);
    break;
  }
  serve_waiters(std::move(lock));
}

void Allowance::give_back(Bytes bytes) {
  std::unique_lock lock(mutex_);
  used_ -= bytes;
  serve_waiters(std::move(lock));
}

bool Allowance::take_locked(Bytes bytes, bool is_first) {
  if (used_ + bytes > total_ || (!is_first && overtakes_ >= kMaxOvertakes)) return false;
  used_ += bytes;
  overtakes_ = is_first ? 0 : overtakes_ + 1;
  return true;
}

void Allowance::serve_waiters(std::unique_lock<std::mutex> lock) {
  std::list<Waiter> served;
  for (auto next = waiters_.begin(); next != waiters_.end();) {
    const auto waiter = next++;
    if (take_locked(waiter->bytes, waiter == waiters_.begin())) served.splice(served.end(), waiters_, waiter);
  }
  lock.unlock();
  for (const Waiter& waiter : served) waiter.granted();
}

}  // namespace quire::server
