#include "runtime/job_queue.h"

#include <algorithm>

namespace quire::runtime {

JobQueue::JobQueue(int threads) : room_for_long_jobs_((threads + 1) / 2) {
  for (int thread = 0; thread < threads; ++thread)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

JobQueue::~JobQueue() { threads_.clear(); }

void JobQueue::post(std::function<void()> job, bool is_long) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back({std::move(job), is_long});
  posted_.notify_one();
}

void JobQueue::work(const std::stop_token& stop) {
  const auto may_start = [this](const Job& job) { return !job.is_long || room_for_long_jobs_ > 0; };
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [&] { return std::ranges::any_of(jobs_, may_start); })) {
    const auto next = std::ranges::find_if(jobs_, may_start);
    Job job = std::move(*next);
    jobs_.erase(next);
    room_for_long_jobs_ -= job.is_long;
    lock.unlock();
    job.run();
    job.run = nullptr;  // what it owns may post when it is destroyed
    lock.lock();
    room_for_long_jobs_ += job.is_long;
  }
}

}  // namespace quire::runtime
