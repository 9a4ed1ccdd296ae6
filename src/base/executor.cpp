#include "base/executor.h"

#include <utility>  // Asio 1.81 needs it first

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>

namespace quire {

struct Executor::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

Executor::Executor(int threads) : pool_(std::make_shared<Pool>(threads)) {}

void Executor::post(std::function<void()> job) { boost::asio::post(*pool_, std::move(job)); }

void Executor::post_to(Executor& other, std::function<void()> job) {
  // The guard is declared first, so it is released after whatever the job owns, which may post as it is destroyed.
  struct GuardedJob {
    boost::asio::executor_work_guard<Pool::executor_type> guard;
    std::function<void()> job;
    void operator()() const { job(); }
  };
  other.post(GuardedJob{.guard = boost::asio::make_work_guard(pool_->get_executor()), .job = std::move(job)});
}

void Executor::join() { pool_->join(); }

struct Strand::Parts {
  explicit Parts(std::shared_ptr<Executor::Pool> owner) : pool(std::move(owner)), strand(pool->get_executor()) {}

  std::shared_ptr<Executor::Pool> pool;  // Asio's strand needs it until its own destruction
  boost::asio::strand<Executor::Pool::executor_type> strand;
};

Strand::Strand(Executor& executor) : parts_(std::make_unique<Parts>(executor.pool_)) {}

Strand::~Strand() = default;

void Strand::post(std::function<void()> job) { boost::asio::post(parts_->strand, std::move(job)); }

}  // namespace quire
