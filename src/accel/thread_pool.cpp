#include "accel/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace quire::accel {
namespace {

// Longer than the gap between two engine steps, and much shorter than a scheduler's time slice.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr int kSpinsBetweenYields = 256;
constexpr int kCacheLineBytes = 64;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void fetch_or_relax(PrefetchRange& upcoming) {
  if (upcoming.next >= upcoming.end) return relax();
  for (int stream = 0; stream < upcoming.streams; ++stream) {
    __builtin_prefetch(upcoming.next + stream * upcoming.stream_bytes, 0, 2);
  }
  upcoming.next += kCacheLineBytes;
}

template <typename Condition>
bool spin_until(PrefetchRange& upcoming, const Condition& condition) {
  const auto spin = [&] {
    for (int round = 0; round < kSpinsBetweenYields; ++round) {
      if (condition()) return true;
      fetch_or_relax(upcoming);
    }
    return false;
  };
  if (spin()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (std::chrono::steady_clock::now() < deadline) {
    // The thread that we wait for may be queued behind us on this core.
    std::this_thread::yield();
    if (spin()) return true;
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : in_use_(threads), upcoming_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(Fault::internal, "the system gave {} of {} compute threads ({}): lower --threads", size(), threads,
         error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::use_at_most(int threads) {
  in_use_ = std::clamp(threads, 1, size());
  in_use_.notify_all();
}

void ThreadPool::stop() {
  stopping_ = true;
  use_at_most(size());
  ++alarm_;
  alarm_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::share(const Job& job) {
  job_ = job;
  unfinished_.store(job.tasks, std::memory_order_relaxed);
  untaken_ = job.tasks;
  if (sleepers_ > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  take_tasks(0);
  if (!spin_until(upcoming_[0], [&] { return unfinished_ == 0; })) {
    caller_sleeps_ = true;
    while (const int left = unfinished_) unfinished_.wait(left);
    caller_sleeps_ = false;
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  while (untaken_.load(std::memory_order_relaxed) > 0) {
    const int left = untaken_.fetch_sub(1);
    if (left <= 0) return;
    try {
      job_.call(job_.body, job_.tasks - left, thread);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    if (unfinished_.fetch_sub(1) == 1 && caller_sleeps_) unfinished_.notify_one();
  }
}

void ThreadPool::work(int thread) {
  while (!stopping_) {
    if (const int in_use = in_use_.load(std::memory_order_relaxed); thread >= in_use) {
      in_use_.wait(in_use);
      continue;
    }
    if (spin_until(upcoming_[thread], [&] { return untaken_.load(std::memory_order_relaxed) > 0; })) {
      take_tasks(thread);
      continue;
    }
    ++sleepers_;
    const int alarm = alarm_;
    if (untaken_ <= 0 && !stopping_) alarm_.wait(alarm);
    --sleepers_;
  }
}

}  // namespace quire::accel
