#include "runtime/registry/model_registry.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>

#include "accel/thread_pool.h"
#include "hub/settings.h"
#include "runtime/registry/start_up.h"

namespace quire::runtime {
namespace {

// Turns end, and replies grow, with no event to say so.
constexpr std::chrono::milliseconds kBusyDecisionPeriod{20};
constexpr std::chrono::milliseconds kIdleDecisionPeriod{500};
// The system takes this much of the pool back in a few milliseconds, which a step can wait for.
constexpr Bytes kShrinkStepBytes = 32 * kMiB;

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool take_the_same(const ModelNeeds& one, const ModelNeeds& other) {
  return one.kind == other.kind && one.weights == other.weights && one.scratch == other.scratch &&
         one.tokenizer == other.tokenizer && one.least_pool() == other.least_pool();
}

// Without --on-demand nothing could ask for a model that is not pinned, so it need not stay.
std::optional<double> idle_limit_of(const ServiceOptions& options) {
  return options.on_demand ? options.idle_unload_seconds : 0;
}

// The model gets threads and scratch of its own, since the others' are in use by the engine.
LoadedModel load_beside(const batch::Engine& engine, const ListedModel& model, const ServiceOptions& options) {
  const std::unique_ptr<accel::Backend> backend = accel::make_backend(options.backend);
  accel::ThreadPool& threads = backend->threads();
  if (engine.snapshot().requests_running > 0) threads.use_at_most(threads.size() / 2);
  LoadedModel loaded = load_model(*backend, model.choice, options, model.needs, model.index);
  threads.use_at_most(threads.size());
  return loaded;
}

Error load_failure(const std::string& name, const Error& cause) {
  if (cause.code() == "model_not_found") return cause;
  return {Fault::internal, fmt::format("{} could not be loaded: {}", name, cause.what())};
}

}  // namespace

ModelRegistry::ModelRegistry(ServiceOptions options, const std::shared_ptr<Ledger>& ledger)
    : options_(std::move(options)),
      pinned_at_start_(models_to_pin(catalog_.list(), options_)),
      plan_(checked_plan(catalog_.list(), pinned_at_start_, options_)),
      backend_(accel::make_backend(options_.backend)),
      lease_(ledger, Account::models),
      budget_(plan_, options_.kv_budget),
      residency_(budget_, idle_limit_of(options_)),
      has_changed_(options_.on_demand) {
  plan_.open_accounts(*ledger);
  engine_.emplace(std::vector<batch::EngineModel>(), engine_options_of(options_));
  for (const ListedModelPtr& model : catalog_.list()) {
    budget_.describe(model);
    if (std::ranges::count(pinned_at_start_, model->index) == 0) {
      fetch_for_later(model->choice);
      continue;
    }
    LoadedModel& loaded = loaded_[model->index];
    loaded = load_model(*backend_, model->choice, options_, model->needs, model->index);
    // Parsing a tokenizer leaves many small holes in the heap.
    malloc_trim(0);
    engine_->add_model(model->index, loaded.for_engine());
    residency_.add_pinned(model->index);
    loads_[model->index] = 1;
  }
  backend_->finish();
  report_budget(options_.kv_budget);
  size_pool();
  decider_ = std::thread([this] { run_decisions(); });
}

void ModelRegistry::stop() {
  if (!decider_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  decider_.join();
  engine_->stop();
  loader_.join();
  // What is to be called may own a use, which takes the mutex as it ends.
  std::unique_lock lock(mutex_);
  const auto never_unloaded = std::exchange(unload_waiters_, {});
  std::vector<ModelUse::Ready> never_ready;
  for (auto& [ticket, use] : uses_) never_ready.push_back(std::exchange(use.ready, {}));
  lock.unlock();
}

std::vector<int> ModelRegistry::pinned() const {
  const std::scoped_lock lock(mutex_);
  return residency_.pinned();
}

ModelStatus ModelRegistry::status_of(const ListedModelPtr& model) {
  const std::scoped_lock lock(mutex_);
  const int index = model->index;
  if (!residency_.is_resident(index) && !loaded_.contains(index)) budget_.describe(model);
  const std::vector<int> pinned = residency_.pinned();
  const ModelNeeds& needs = budget_.described(index)->needs;
  return {.listed = model,
          .loaded = loaded_.contains(index),
          .pinned = std::ranges::count(pinned, index) > 0,
          .longest_sequence = needs.cache.longest_sequence(needs.context, budget_.reach_of(index, pinned))};
}

std::vector<std::shared_ptr<const ServedModel>> ModelRegistry::loaded() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const ServedModel>> models;
  for (const auto& [index, model] : loaded_) {
    if (model.served) models.push_back(model.served);
  }
  return models;
}

void ModelRegistry::observe_loads(LoadObserver observer) {
  const std::scoped_lock lock(mutex_);
  observer_ = std::move(observer);
  for (const auto& [index, model] : loaded_) {
    if (model.served) observer_(*model.served);
  }
}

// Those whose memory is taken, where the Residency counts a move as made once it is asked for.
std::vector<int> ModelRegistry::resident() const {
  std::vector<int> models;
  for (const auto& [index, model] : loaded_) models.push_back(index);
  if (loading_) models.push_back(*loading_);
  return models;
}

void ModelRegistry::size_pool(std::optional<Bytes> at_least) {
  const std::vector<int> models = resident();
  pinned_in_engine_ = residency_.pinned();
  const Bytes held_back = loading_ ? budget_.loading_bytes(*loading_) : 0;
  PoolCap cap = budget_.cap_beside(models, pinned_in_engine_);
  const MemoryPlan plan = budget_.plan_for(models);
  if (const std::optional<Bytes> left = plan.left(); left && loading_)
    cap.bytes = std::min(cap.bytes.value_or(*left), *left - std::min(*left, held_back));
  if (cap.bytes && at_least) cap.bytes = std::max(*cap.bytes, *at_least);
  failed_open_ = cap.failed_open && !cap.bytes;
  lease_.record(plan.held() + plan.synthesisers + held_back + plan.pool_in_host_memory(cap.bytes.value_or(0)));
  std::map<int, batch::ModelBounds> bounds;
  if (has_changed_) bounds = budget_.bounds_of(models, pinned_in_engine_, held_back);
  engine_->set_budget(cap.bytes, std::move(bounds));
  engine_->set_contended(loading_.has_value());
}

void ModelRegistry::follow_pins() {
  if (residency_.pinned() == pinned_in_engine_) return;
  has_changed_ = true;
  size_pool();
}

void ModelRegistry::report_budget(KvBudget budget) const {
  log_pool_cap(budget_.plan_for(residency_.pinned()), budget);
}

void ModelRegistry::resize_pool(KvBudget budget) {
  const std::scoped_lock lock(mutex_);
  budget_.set(budget);
  report_budget(budget);
  size_pool();
  decide_soon();
}

bool ModelRegistry::budget_failed_open() const {
  const std::scoped_lock lock(mutex_);
  return failed_open_;
}

void ModelRegistry::unpin(int model) {
  const std::scoped_lock lock(mutex_);
  residency_.unpin(model);
  follow_pins();
  decide_soon();
}

void ModelRegistry::unload(int model, std::function<void()> done) {
  const std::scoped_lock lock(mutex_);
  const bool is_coming = residency_.is_resident(model) && !loaded_.contains(model);
  unload_waiters_.emplace(model, std::pair(loads_[model] + (is_coming ? 1 : 0), std::move(done)));
  residency_.dismiss(model);
  follow_pins();
  decide_soon();
}

ModelRegistry::Ticket ModelRegistry::open_use(const ListedModel& model, KvClaim claim, bool pins) {
  const ListedModelPtr latest = catalog_.at(model.index);
  const std::scoped_lock lock(mutex_);
  if (!residency_.is_resident(model.index) && !loaded_.contains(model.index)) budget_.describe(latest);
  const Ticket ticket = residency_.open(model.index, claim, pins);
  uses_.emplace(ticket, OpenUse{.model = model.index});
  return ticket;
}

std::shared_ptr<const ServedModel> ModelRegistry::try_begin(Ticket ticket, int model) {
  const std::scoped_lock lock(mutex_);
  if (uses_.at(ticket).failure) return nullptr;
  residency_.try_admit(ticket, steady_seconds());
  follow_pins();
  if (residency_.may_move()) decide_soon();
  return residency_.is_ready(ticket) ? loaded_.at(model).served : nullptr;
}

bool ModelRegistry::try_claim(Ticket ticket, KvClaim claim) {
  const std::scoped_lock lock(mutex_);
  return residency_.try_claim(ticket, claim, steady_seconds());
}

void ModelRegistry::wait(Ticket ticket, ModelUse::Ready ready) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return;
  uses_.at(ticket).ready = std::move(ready);
  decide_soon();
}

void ModelRegistry::close_use(Ticket ticket) {
  std::unique_lock lock(mutex_);
  // It is destroyed after the unlock, since its callback may own another use.
  const auto closed = uses_.extract(ticket);
  residency_.close(ticket, steady_seconds());
  if (residency_.may_move()) decide_soon();
  lock.unlock();
}

void ModelRegistry::decide_soon() {
  must_decide_ = true;
  wake_.notify_one();
}

void ModelRegistry::run_decisions() {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto is_due = [this] { return must_decide_ || stopping_; };
    if (residency_.may_move()) {
      wake_.wait_for(lock, residency_.has_uses() ? kBusyDecisionPeriod : kIdleDecisionPeriod, is_due);
    } else {
      wake_.wait(lock, is_due);
    }
    if (stopping_) return;
    must_decide_ = false;
    decide();
    std::vector<std::function<void()>> news = take_news();
    lock.unlock();
    for (const std::function<void()>& tell : std::exchange(news, {})) tell();
    lock.lock();
  }
}

void ModelRegistry::decide() {
  std::map<int, Bytes> largest_groups;
  for (const batch::Snapshot::Model& model : engine_->snapshot().models)
    largest_groups[model.index] = model.largest_group;
  const Residency::Moves moves = residency_.plan(std::move(largest_groups), steady_seconds());
  for (const Ticket ticket : moves.refused) {
    OpenUse& use = uses_.at(ticket);
    use.failure = Error(Fault::invalid, budget_.refusal_of(use.model, residency_.pinned()), "model", "model_too_large");
  }
  has_changed_ |= moves.load || !moves.unload.empty();
  for (const int model : moves.unload) loader_.post([this, model] { free(model); });
  if (moves.load) loader_.post([this, model = *moves.load] { load(model); });
  follow_pins();
}

std::vector<std::function<void()>> ModelRegistry::take_news() {
  std::vector<std::function<void()>> news;
  for (auto& [ticket, use] : uses_) {
    if (use.ready && (use.failure || residency_.is_ready(ticket)))
      news.emplace_back(std::bind_front(std::exchange(use.ready, {}), use.failure));
  }
  for (auto waiter = unload_waiters_.begin(); waiter != unload_waiters_.end();) {
    const int model = waiter->first;
    auto& [load, done] = waiter->second;
    const bool is_absent = !loaded_.contains(model) && (loads_[model] >= load || !residency_.is_resident(model));
    if (is_absent || loads_[model] > load) {
      news.push_back(std::move(done));
      waiter = unload_waiters_.erase(waiter);
    } else {
      ++waiter;
    }
  }
  return news;
}

// Shrinks the pool a little at a time, and waits for its groups to fit.
void ModelRegistry::make_room_for(int model) {
  std::unique_lock lock(mutex_);
  loading_ = model;
  while (!stopping_) {
    const std::optional<Bytes> before = engine_->snapshot().budget;
    const Bytes lower = before.value_or(0) - std::min(before.value_or(0), kShrinkStepBytes);
    size_pool(lower);
    const batch::Snapshot pool = engine_->snapshot();
    const bool is_shrinking = lower > 0 && pool.budget == lower;
    const Bytes left = budget_.plan_for(resident()).left().value_or(pool.active_bytes);
    if (!is_shrinking && (!pool.draining || pool.active_bytes + budget_.loading_bytes(model) <= left)) return;
    lock.unlock();
    std::this_thread::sleep_for(is_shrinking ? std::chrono::microseconds(100) : kBusyDecisionPeriod);
    lock.lock();
  }
  fail(Fault::unavailable, "quire is shutting down");
}

void ModelRegistry::load(int model) {
  const double start = steady_seconds();
  std::unique_lock lock(mutex_);
  const ListedModelPtr planned = budget_.described(model);
  lock.unlock();

  ListedModelPtr listed = planned;
  LoadedModel loaded;
  std::optional<Error> failure;
  try {
    const hub::OfflineScope offline;
    listed = catalog_.reread(model);
    if (take_the_same(listed->needs, planned->needs)) {
      make_room_for(model);
      loaded = load_beside(*engine_, *listed, options_);
      engine_->add_model(model, loaded.for_engine());
    }
  } catch (const std::exception& exception) {
    failure = load_failure(planned->name(), as_error(exception));
    spdlog::warn("{}", failure->what());
  }
  malloc_trim(0);

  lock.lock();
  loading_.reset();
  budget_.describe(listed);
  if (loaded.served) {
    spdlog::info("loaded {} in {:.2f} s", listed->name(), steady_seconds() - start);
    if (observer_) observer_(*loaded.served);
    loaded_[model] = std::move(loaded);
    ++loads_[model];
    residency_.loaded(model, steady_seconds());
  } else {
    // With no failure, its files have changed since room was made for it, and its uses wait for that again.
    for (const Ticket ticket : residency_.undo_load(model)) {
      uses_.at(ticket).failure = failure;
      if (failure) residency_.close(ticket, steady_seconds());
    }
    // Whoever wanted it unloaded has no load to outlast.
    const auto [first, end] = unload_waiters_.equal_range(model);
    for (auto waiter = first; waiter != end; ++waiter) waiter->second.first = 0;
  }
  size_pool();
  decide_soon();
}

// Its entry stays, empty, until the memory is back.
void ModelRegistry::free(int model) {
  if (!engine_->remove_model(model)) return;
  std::unique_lock lock(mutex_);
  auto gone = std::make_unique<LoadedModel>(std::move(loaded_.at(model)));
  lock.unlock();
  spdlog::info("unloaded {}", gone->served->name);
  gone.reset();
  malloc_trim(0);
  lock.lock();
  loaded_.erase(model);
  size_pool();
  decide_soon();
}

}  // namespace quire::runtime
