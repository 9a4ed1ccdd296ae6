#include "batch/engine.h"

#include <pthread.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "batch/disk/disk_tier.h"
#include "batch/scheduler.h"

namespace quire::batch {

// One mutex guards the scheduler. It is never held while a runner, a policy or the observer runs, or while a policy is
// destroyed, so those may call the engine, and no caller waits for a step.
class Engine::Loop {
 public:
  class EngineRequest;
  using Clock = std::chrono::steady_clock;

  Loop(std::vector<EngineModel> models, const EngineOptions& options)
      : max_queue_(options.max_queue),
        files_(BlockFiles::open(options.disk_cache)),
        scheduler_(std::move(models), options, files_.get()) {
    if (files_) disk_.emplace(*files_, scheduler_.transfers(), mutex_, wake_);
    thread_ = std::thread([this] { run(); });
  }

  static std::shared_ptr<Request> open_request(const std::shared_ptr<Loop>& loop, int tenant, bool may_refuse);
  static std::shared_ptr<Request> open_spare_request(const std::shared_ptr<Loop>& loop);

  void add_model(int index, EngineModel model) {
    between_steps([&] {
      scheduler_.add_model(index, std::move(model));
      return true;
    });
  }

  bool remove_model(int index) {
    if (disk_) disk_->wait_for_saves();
    bool removed = false;
    between_steps([&] {
      removed = scheduler_.try_remove_model(index);
      return removed;
    });
    return removed;
  }

  void set_budget(std::optional<Bytes> budget, std::map<int, ModelBounds> bounds) {
    {
      const std::scoped_lock lock(mutex_);
      scheduler_.set_budget(budget, std::move(bounds));
    }
    wake_.notify_one();
  }

  void set_contended(bool contended) {
    const std::scoped_lock lock(mutex_);
    scheduler_.set_contended(contended);
  }

  Snapshot snapshot() const {
    const std::scoped_lock lock(mutex_);
    Snapshot snapshot = scheduler_.snapshot();
    snapshot.requests_waiting = waiting_requests();
    snapshot.failure = failure_;
    snapshot.disk_bytes = files_ ? files_->bytes() : 0;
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
      if (disk_) disk_->stop();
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

  // Has the engine's thread call `change`, with the mutex, after each step until it returns true.
  void between_steps(const std::function<bool()>& change) {
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    changes_.push_back(&change);
    wake_.notify_one();
    changed_.wait(lock, [&] { return std::ranges::count(changes_, &change) == 0; });
  }

  void make_changes() {
    if (changes_.remove_if([](const auto* change) { return (*change)(); }) > 0) changed_.notify_all();
  }

  void run() {
    pthread_setname_np(pthread_self(), "quire-engine");
    for (bool going_on = true; going_on;) {
      going_on = plan();
      report_endings();
      if (plan_.has_step) run_step();
    }
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    changes_.clear();
    changed_.notify_all();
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
    // Only this thread changes the models, so it reads them without the mutex.
    for (const BlockCopy& copy : plan_.copies)
      scheduler_.model(copy.owner->work.model).stores.front()->copy(copy.from, copy.to);
    Runner& runner = *scheduler_.model(step.model).runner;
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

  const int max_queue_;
  const std::unique_ptr<BlockFiles> files_;  // or null

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Scheduler scheduler_;
  int open_requests_ = 0;
  bool stopping_ = false;
  bool stopped_ = false;
  std::optional<std::string> failure_;
  std::list<const std::function<bool()>*> changes_;
  std::condition_variable changed_;
  std::optional<DiskTier> disk_;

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
    if (!is_spare) --loop_->open_requests_;
  }

  void submit(std::vector<Work> groups) override {
    {
      const std::scoped_lock lock(loop_->mutex_);
      if (loop_->stopping_) throw shutdown_error();
      for (const Work& work : groups) loop_->scheduler_.check(work, budget_for(work.model));
      for (Work& work : groups) loop_->scheduler_.add(std::move(work), shared_from_this());
    }
    loop_->wake_.notify_one();
  }

  void cancel() override {
    {
      const std::scoped_lock lock(loop_->mutex_);
      loop_->scheduler_.cancel(*this);
    }
    loop_->wake_.notify_one();
  }

  bool cancelled() const override {
    const std::scoped_lock lock(loop_->mutex_);
    return is_cancelled;
  }

  int longest_sequence(int model) const override {
    const std::scoped_lock lock(loop_->mutex_);
    return loop_->scheduler_.longest_sequence(model, budget_for(model));
  }

  std::optional<Bytes> budget() const override {
    const std::scoped_lock lock(loop_->mutex_);
    return budget_;
  }

  void forget_reach() override {
    const std::scoped_lock lock(loop_->mutex_);
    has_reach_ = false;
  }

  std::optional<std::chrono::duration<double>> queue_time() const override {
    const std::scoped_lock lock(loop_->mutex_);
    return queue_time_;
  }

  void note_admission() {
    if (!queue_time_) queue_time_ = Clock::now() - arrival_;
  }

 private:
  std::optional<Bytes> budget_for(int model) const {
    const ModelBounds* bounds = loop_->scheduler_.bounds_of(model);
    if (bounds != nullptr && !has_reach_) budget_ = bounds->reach;
    has_reach_ = true;
    return budget_;
  }

  const std::shared_ptr<Loop> loop_;
  mutable bool has_reach_ = false;
  mutable std::optional<Bytes> budget_;
  const Clock::time_point arrival_ = Clock::now();
  std::optional<std::chrono::duration<double>> queue_time_;
};

std::shared_ptr<Request> Engine::Loop::open_request(const std::shared_ptr<Loop>& loop, int tenant, bool may_refuse) {
  const std::scoped_lock lock(loop->mutex_);
  if (may_refuse && loop->waiting_requests() >= loop->max_queue_) {
    fail(Fault::busy, "the queue is full: {} requests are waiting (--max-queue)", loop->waiting_requests());
  }
  auto request = std::make_shared<EngineRequest>(loop, loop->scheduler_.pool().budget());
  request->tenant = tenant;
  request->arrival = std::chrono::system_clock::now();
  ++loop->open_requests_;
  return request;
}

std::shared_ptr<Request> Engine::Loop::open_spare_request(const std::shared_ptr<Loop>& loop) {
  const std::scoped_lock lock(loop->mutex_);
  if (loop->scheduler_.has_needed_work()) return nullptr;
  auto request = std::make_shared<EngineRequest>(loop, loop->scheduler_.pool().budget());
  request->is_spare = true;
  return request;
}

bool Engine::Loop::plan() {
  std::unique_lock lock(mutex_);
  while (true) {
    if (stopping_) scheduler_.fail_all(shutdown_error());
    make_changes();
    scheduler_.plan(plan_);
    for (RequestState* request : plan_.admitted) static_cast<EngineRequest*>(request)->note_admission();
    if (disk_) disk_->wake();
    if (stopping_ || plan_.has_step || !plan_.ended.empty()) break;
    if (changes_.empty()) {
      wake_.wait(lock);
    } else {
      // A change that is made in parts lets others have the mutex in between.
      wake_.wait_for(lock, std::chrono::milliseconds(1));
    }
  }
  return !stopping_;
}

Engine::Engine(std::vector<EngineModel> models, const EngineOptions& options)
    : loop_(std::make_shared<Loop>(std::move(models), options)) {}

Engine::~Engine() { stop(); }

std::shared_ptr<Request> Engine::open_request(int tenant) {
  return Loop::open_request(loop_, tenant, /*may_refuse=*/true);
}

std::shared_ptr<Request> Engine::open_continuation() { return Loop::open_request(loop_, 0, /*may_refuse=*/false); }

std::shared_ptr<Request> Engine::open_spare_request() { return Loop::open_spare_request(loop_); }

void Engine::add_model(int index, EngineModel model) { loop_->add_model(index, std::move(model)); }

bool Engine::remove_model(int index) { return loop_->remove_model(index); }

void Engine::set_budget(std::optional<Bytes> budget, std::map<int, ModelBounds> bounds) {
  loop_->set_budget(budget, std::move(bounds));
}

void Engine::set_contended(bool contended) { loop_->set_contended(contended); }

Snapshot Engine::snapshot() const { return loop_->snapshot(); }

void Engine::observe_steps(StepObserver observer) { loop_->observe_steps(std::move(observer)); }

void Engine::stop() { loop_->stop(); }

}  // namespace quire::batch
