#include "batch/engine.h"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "batch/scheduler.h"

namespace quire::batch {

// One mutex guards the scheduler. It is never held while a runner, a policy or the observer runs, or while a policy is
// destroyed, so those may call the engine, and no caller waits for a step.
class Engine::Loop {
 public:
  class EngineRequest;
  using Clock = std::chrono::steady_clock;

  Loop(std::vector<EngineModel> models, const EngineOptions& options)
      : models_(std::move(models)),
        max_queue_(options.max_queue),
        scheduler_(models_, options),
        thread_([this] { run(); }) {}

  static std::shared_ptr<Request> open_request(const std::shared_ptr<Loop>& loop, int tenant);

  int longest_sequence(int model) const {
    const std::scoped_lock lock(mutex_);
    return scheduler_.longest_sequence(model, scheduler_.pool().budget());
  }

  void set_budget(std::optional<Bytes> budget) {
    const std::scoped_lock lock(mutex_);
    scheduler_.set_budget(budget);
  }

  Snapshot snapshot() const {
    const std::scoped_lock lock(mutex_);
    Snapshot snapshot = scheduler_.snapshot();
    snapshot.requests_waiting = waiting_requests();
    snapshot.failure = failure_;
    return snapshot;
  }

  void observe_steps(StepObserver observer) {
    const std::scoped_lock lock(observer_mutex_);
    observer_ = std::move(observer);
  }

  void stop() {
    std::call_once(stop_once_, [this] {
      {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
      }
      wake_.notify_one();
      thread_.join();
    });
  }

 private:
  // What a policy answered, or threw.
  struct PolicyAnswer {
    Group* group;
    Decision decision;
    std::optional<Error> error;
  };

  static Error shutdown_error() { return {Fault::unavailable, "quire is shutting down"}; }
  int waiting_requests() const { return open_requests_ - scheduler_.running_requests(); }

  void run() {
    pthread_setname_np(pthread_self(), "quire-engine");
    for (bool going_on = true; going_on;) {
      going_on = plan();
      report_endings();
      if (plan_.has_step) run_step();
    }
  }

  // Waits until there is something to do. False when this plan is the last.
  bool plan();

  void report_endings() {
    for (auto& [group, ending] : std::exchange(plan_.ended, {})) {
      // Drop the request first, so that this group no longer keeps it open when finish() runs.
      group->request.reset();
      // The group is over, so there is nobody left to tell.
      attempt([&policy = *group->work.policy, &how = ending] { policy.finish(how); });
    }
  }

  template <typename Action>
  static std::optional<Error> attempt(const Action& action) {
    try {
      action();
      return std::nullopt;
    } catch (const std::exception& exception) {
      return as_error(exception);
    }
  }

  void run_step() {
    Step& step = plan_.step;
    for (const BlockCopy& copy : plan_.copies) models_[copy.owner->work.model].stores.front()->copy(copy.from, copy.to);
    Runner& runner = *models_[step.model].runner;
    const Clock::time_point start = Clock::now();
    const std::optional<Error> error = attempt([&] {
      step.draft_on(runner);
      step.draft_seconds = std::chrono::duration<double>(Clock::now() - start).count();
      step.run_on(runner);
    });
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    if (error) return fail_step(*error);
    {
      const std::scoped_lock lock(observer_mutex_);
      if (observer_) observer_(step.model, elapsed);
    }
    commit(elapsed.count());
  }

  void fail_step(const Error& error) {
    const std::scoped_lock lock(mutex_);
    if (error.fault() == Fault::unavailable && !failure_) failure_ = error.what();
    for (Group* group : plan_.step.groups) scheduler_.fail_group(*group, error);
  }

  void commit(double seconds) {
    std::unique_lock lock(mutex_);
    scheduler_.commit(plan_.step, seconds);
    lock.unlock();
    answers_.clear();
    for (Group* group : plan_.step.groups) {
      if (!group->awaits_decision()) continue;
      PolicyAnswer& answer = answers_.emplace_back(PolicyAnswer{group});
      answer.error = attempt([&] { answer.decision = group->work.policy->decide(); });
    }
    lock.lock();
    for (const auto& [group, decision, error] : answers_) {
      if (error) {
        scheduler_.fail_group(*group, *error);
      } else {
        scheduler_.apply_decision(*group, decision);
      }
    }
  }

  const std::vector<EngineModel> models_;
  const int max_queue_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Scheduler scheduler_;
  int open_requests_ = 0;
  bool stopping_ = false;
  std::optional<std::string> failure_;

  std::mutex observer_mutex_;
  StepObserver observer_;

  // The engine thread's own.
  Plan plan_;
  std::vector<PolicyAnswer> answers_;

  std::once_flag stop_once_;
  std::thread thread_;
};

// The caller's handle on a request. Its groups own it too, so it counts as open until both have let go. The loop's
// mutex guards it.
class Engine::Loop::EngineRequest : public Request,
                                    public RequestState,
                                    public std::enable_shared_from_this<EngineRequest> {
 public:
  EngineRequest(std::shared_ptr<Loop> loop, std::optional<Bytes> budget) : loop_(std::move(loop)), budget_(budget) {}

  ~EngineRequest() override {
    const std::scoped_lock lock(loop_->mutex_);
    --loop_->open_requests_;
  }

  void submit(std::vector<Work> groups) override {
    {
      const std::scoped_lock lock(loop_->mutex_);
      if (loop_->stopping_) throw shutdown_error();
      for (const Work& work : groups) loop_->scheduler_.check(work, budget_);
      for (Work& work : groups) loop_->scheduler_.add(std::move(work), shared_from_this());
    }
    loop_->wake_.notify_one();
  }

  void cancel() override {
    const std::scoped_lock lock(loop_->mutex_);
    loop_->scheduler_.cancel(*this);
  }

  bool cancelled() const override {
    const std::scoped_lock lock(loop_->mutex_);
    return is_cancelled;
  }

  int longest_sequence(int model) const override { return loop_->scheduler_.longest_sequence(model, budget_); }

  std::optional<Bytes> budget() const override { return budget_; }

  std::optional<std::chrono::duration<double>> queue_time() const override {
    const std::scoped_lock lock(loop_->mutex_);
    return queue_time_;
  }

  void note_admission() {
    if (!queue_time_) queue_time_ = Clock::now() - arrival_;
  }

 private:
  const std::shared_ptr<Loop> loop_;
  const std::optional<Bytes> budget_;
  const Clock::time_point arrival_ = Clock::now();
  std::optional<std::chrono::duration<double>> queue_time_;
};

std::shared_ptr<Request> Engine::Loop::open_request(const std::shared_ptr<Loop>& loop, int tenant) {
  const std::scoped_lock lock(loop->mutex_);
  if (loop->waiting_requests() >= loop->max_queue_) {
    fail(Fault::busy, "the queue is full: {} requests are waiting (--max-queue)", loop->waiting_requests());
  }
  auto request = std::make_shared<EngineRequest>(loop, loop->scheduler_.pool().budget());
  request->tenant = tenant;
  ++loop->open_requests_;
  return request;
}

bool Engine::Loop::plan() {
  std::unique_lock lock(mutex_);
  while (true) {
    if (stopping_) scheduler_.fail_all(shutdown_error());
    scheduler_.plan(plan_);
    if (stopping_ || plan_.has_step || !plan_.ended.empty()) break;
    wake_.wait(lock);
  }
  for (RequestState* request : plan_.admitted) static_cast<EngineRequest*>(request)->note_admission();
  return !stopping_;
}

Engine::Engine(std::vector<EngineModel> models, const EngineOptions& options)
    : loop_(std::make_shared<Loop>(std::move(models), options)) {}

Engine::~Engine() { stop(); }

std::shared_ptr<Request> Engine::open_request(int tenant) { return Loop::open_request(loop_, tenant); }

int Engine::longest_sequence(int model) const { return loop_->longest_sequence(model); }

void Engine::set_budget(std::optional<Bytes> budget) { loop_->set_budget(budget); }

Snapshot Engine::snapshot() const { return loop_->snapshot(); }

void Engine::observe_steps(StepObserver observer) { loop_->observe_steps(std::move(observer)); }

void Engine::stop() { loop_->stop(); }

}  // namespace quire::batch
