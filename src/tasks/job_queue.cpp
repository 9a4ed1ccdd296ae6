#include "tasks/job_queue.h"

namespace quire::tasks {

JobQueue::JobQueue(int threads) {
  for (int thread = 0; thread < threads; ++thread)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

JobQueue::~JobQueue() { threads_.clear(); }

void JobQueue::post(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  posted_.notify_one();
}

void JobQueue::work(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!posted_.wait(lock, stop, [&] { return !jobs_.empty(); })) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace quire::tasks
