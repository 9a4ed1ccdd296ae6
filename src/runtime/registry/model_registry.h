#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/executor.h"
#include "runtime/loader.h"
#include "runtime/registry/catalog.h"
#include "runtime/registry/model_budget.h"
#include "runtime/registry/model_status.h"
#include "runtime/registry/model_use.h"
#include "runtime/registry/residency.h"

namespace quire::runtime {

// The loaded models and their engine. It carries out what the Residency decides: one thread decides, and another
// loads and unloads, so that neither a request nor a step waits for a disk. Safe from any thread.
class ModelRegistry {
 public:
  using Ticket = Residency::Ticket;
  using LoadObserver = std::function<void(const ServedModel&)>;

  // Makes the memory plan from the configs alone, so that what cannot fit or run is refused before it is downloaded.
  // Then fetches every named model, and loads those that are pinned.
  ModelRegistry(ServiceOptions options, const std::shared_ptr<Ledger>& ledger);
  ~ModelRegistry() { stop(); }

  // As it was made at the start, for the models that were pinned then.
  const MemoryPlan& plan() const { return plan_; }
  const accel::Backend& backend() const { return *backend_; }
  ModelCatalog& catalog() { return catalog_; }
  batch::Engine& engine() { return *engine_; }

  std::vector<int> pinned() const;
  ModelStatus status_of(const ListedModelPtr& model);
  std::vector<std::shared_ptr<const ServedModel>> loaded() const;
  // It is called for each model that is loaded now, and later before each new one is used.
  void observe_loads(LoadObserver observer);

  void resize_pool(KvBudget budget);
  bool budget_failed_open() const;

  void unpin(int model);
  // Once its uses have ended. `done` is called on the registry's thread.
  void unload(int model, std::function<void()> done);

  // For a ModelUse.
  Ticket open_use(const ListedModel& model, KvClaim claim, bool pins);
  std::shared_ptr<const ServedModel> try_begin(Ticket ticket, int model);
  bool try_claim(Ticket ticket, KvClaim claim);
  void wait(Ticket ticket, ModelUse::Ready ready);
  void close_use(Ticket ticket);

  // Waits for a load that is under way. Whoever waits for a model is never answered.
  void stop();

 private:
  struct OpenUse {
    int model;
    ModelUse::Ready ready;  // while somebody waits to be told
    std::optional<Error> failure;
  };

  // These are for callers that hold the mutex.
  std::vector<int> resident() const;
  void size_pool(std::optional<Bytes> at_least = {});
  void follow_pins();
  void report_budget(KvBudget budget) const;
  void decide_soon();
  void decide();
  std::vector<std::function<void()>> take_news();

  void run_decisions();
  // These run on the loader's thread.
  void load(int model);
  void make_room_for(int model);
  void free(int model);

  const ServiceOptions options_;
  ModelCatalog catalog_{options_};
  const std::vector<int> pinned_at_start_;
  const MemoryPlan plan_;
  const std::unique_ptr<accel::Backend> backend_;
  Lease lease_;

  mutable std::mutex mutex_;  // taken before the engine's
  ModelBudget budget_;
  Residency residency_;
  std::map<int, LoadedModel> loaded_;
  std::optional<int> loading_;
  std::map<int, std::uint64_t> loads_;  // by model
  std::vector<int> pinned_in_engine_;   // as of the last size_pool()
  bool has_changed_ = false;            // whether any model has come or gone since the start, or may do so unasked
  bool failed_open_ = false;
  std::map<Ticket, OpenUse> uses_;
  std::multimap<int, std::pair<std::uint64_t, std::function<void()>>> unload_waiters_;  // each with the load to outlast
  LoadObserver observer_;
  bool must_decide_ = false;
  bool stopping_ = false;
  std::condition_variable wake_;

  std::optional<batch::Engine> engine_;
  Executor loader_{1};
  std::thread decider_;
};

}  // namespace quire::runtime
