#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "accel/device_usage.h"
#include "audio/vad/speech_detector.h"
#include "base/executor.h"
#include "base/ledger.h"
#include "batch/engine.h"
#include "runtime/registry/model_status.h"
#include "runtime/registry/model_use.h"
#include "runtime/served_model.h"
#include "runtime/service_options.h"

namespace quire::runtime {

// The models, their engine, and the workers that prepare requests.
class Service {
 public:
  // Fetches every model that the options name, and loads those that are pinned.
  explicit Service(const ServiceOptions& options);
  ~Service();

  // These look among the models that a request may name. With --on-demand they may read the downloads' configs, so they
  // are for worker threads.
  ListedModels offered() const;
  // As choose_model().
  ListedModelPtr find(std::string_view name, std::optional<ModelKind> kind) const;
  // All that could be loaded, and one of them by its name.
  ListedModels loadable() const;
  ListedModelPtr find_loadable(std::string_view name) const;

  std::unique_ptr<ModelUse> use(ListedModelPtr model, KvClaim claim = {}) const;
  // For a request that learns only as it runs which models of a kind it needs: a use of each, already begun. An unload
  // then waits for that request. There are none with --on-demand, where it can have a model loaded again.
  std::vector<std::shared_ptr<ModelUse>> keep_loaded(ModelKind kind) const;
  // For a command whose models are all pinned: as find(), and as the type of its kind, such as a TextModel.
  const ServedModel& model(std::string_view name, ModelKind kind) const;
  template <typename Model>
  const Model& model(std::string_view name) const {
    return static_cast<const Model&>(model(name, Model::kKind));
  }

  ModelStatus status_of(const ListedModelPtr& model) const;
  // Let go of them soon: they may be unloaded meanwhile.
  std::vector<std::shared_ptr<const ServedModel>> loaded() const;
  // One of those, as the type of its kind. Null unless it is loaded now.
  template <typename Model = ServedModel>
  std::shared_ptr<const Model> if_loaded(const ListedModel& model) const {
    return std::static_pointer_cast<const Model>(loaded_by_index(model.index));
  }
  // It is called for each model that is loaded now, and later before each new one is used.
  void observe_loads(std::function<void(const ServedModel&)> observer);
  // The operator's. The model is loaded once the use can begin. With no `pinned`, it stays as it is.
  std::unique_ptr<ModelUse> load(ListedModelPtr model, std::optional<bool> pinned);
  // Once its uses have ended. `done` must only hand the news on.
  void unload(const ListedModel& model, std::function<void()> done);

  // The voice activity detector, with the state for one new stream.
  audio::VadModel vad_model() const;

  batch::Engine& engine();
  void resize_pool(KvBudget budget);
  // True while `auto` has no estimate and so no cap.
  bool budget_failed_open() const;
  std::optional<Bytes> memory_limit() const;
  bool loads_on_demand() const;
  // Empty on the CPU.
  std::optional<accel::DeviceUsage> device_usage() const;
  // What connections and requests may hold together, beside their KV blocks.
  Bytes request_allowance() const;
  // Its accounts are the parts of the memory plan.
  const std::shared_ptr<Ledger>& ledger() const;

  // Runs `job` on a worker thread: templates, tokenizing and audio decoding stay off the I/O and engine threads.
  // A job must not throw, nor wait for the engine. Long jobs have threads of their own, so they hold up no others.
  void post(std::function<void()> job, bool is_long = false);
  // Those worker threads, for a Strand.
  Executor& workers();

 private:
  std::shared_ptr<const ServedModel> loaded_by_index(int index) const;

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quire::runtime
