#include "runtime/service.h"

#include "audio/codec/header_memory.h"
#include "runtime/openai_model_names.h"
#include "runtime/registry/model_names.h"
#include "runtime/registry/model_registry.h"
#include "runtime/vad_model.h"

namespace quire::runtime {
namespace {

// Several even on one core, so that one recording leaves a worker for the others.
constexpr int kWorkerThreads = 4;
constexpr int kLongJobThreads = 2;

}  // namespace

struct Service::Parts {
  explicit Parts(const ServiceOptions& options)
      : registry(std::make_shared<ModelRegistry>(options, ledger)),
        backend(options.backend),
        on_demand(options.on_demand) {
    audio::limit_allocations(plan.request_allowance);
  }

  ListedModels offered_now() const;
  ListedModels loadable_now() const;
  void require_movable_models() const;

  const std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>();
  const std::shared_ptr<ModelRegistry> registry;
  const MemoryPlan& plan = registry->plan();
  const accel::BackendOptions backend;
  const bool on_demand;
  Executor long_job_workers{kLongJobThreads};
  Executor workers{kWorkerThreads};  // joining it waits for the long jobs too
};

// As of the last scan.
ListedModels Service::Parts::offered_now() const {
  if (on_demand) return loadable_now();
  ListedModels models;
  for (const int model : registry->pinned()) models.push_back(registry->catalog().at(model));
  return models;
}

ListedModels Service::Parts::loadable_now() const {
  ModelCatalog& catalog = registry->catalog();
  ListedModels models = catalog.list();
  // One that is loaded may have been removed from the disk since.
  for (const auto& model : registry->loaded()) {
    if (!model_called(models, model->name)) models.push_back(catalog.at(model->index));
  }
  return models;
}

void Service::Parts::require_movable_models() const {
  if (plan.device) reject("--backend {} keeps the models that it started with", name_of(backend.kind));
}

Service::Service(const ServiceOptions& options) : parts_(std::make_unique<Parts>(options)) {}

// Groups that the engine fails may post jobs, which must find the workers and the engine still there.
Service::~Service() {
  parts_->registry->stop();
  parts_->workers.join();
}

ListedModels Service::offered() const {
  if (parts_->on_demand) parts_->registry->catalog().rescan();
  return parts_->offered_now();
}

ListedModelPtr Service::find(std::string_view name, std::optional<ModelKind> kind) const {
  const ListedModels known = parts_->offered_now();
  if (!parts_->on_demand) return choose_model(known, name, kind, "loaded");
  const bool asks_for_default = name.empty() || kind_of_openai_name(name);
  const ListedModelPtr usual = kind && asks_for_default ? default_model_of(known, *kind) : nullptr;
  const bool is_known = model_called(known, name) || (usual && usual->was_named);
  if (is_known) return choose_model(known, name, kind, "downloaded");
  parts_->registry->catalog().rescan();
  parts_->registry->catalog().check_can_run(name);
  return choose_model(parts_->offered_now(), name, kind, "downloaded");
}

ListedModels Service::loadable() const {
  parts_->registry->catalog().rescan();
  return parts_->loadable_now();
}

ListedModelPtr Service::find_loadable(std::string_view name) const {
  ModelCatalog& catalog = parts_->registry->catalog();
  for (const auto& model : loaded()) {
    if (ListedModelPtr listed = catalog.at(model->index); listed->answers_to(name)) return listed;
  }
  catalog.rescan();
  catalog.check_can_run(name);
  if (ListedModelPtr model = model_called(catalog.list(), name)) return model;
  throw Error(Fault::not_found, fmt::format("the model \"{:.200}\" is not downloaded: quire pull fetches one", name),
              "model", "model_not_found");
}

std::unique_ptr<ModelUse> Service::use(ListedModelPtr model, KvClaim claim) const {
  // Whoever chose it earlier must not bring back what the operator has unloaded.
  if (!parts_->on_demand) find(model->name(), model->needs.kind);
  return std::make_unique<ModelUse>(parts_->registry, std::move(model), claim);
}

std::vector<std::shared_ptr<ModelUse>> Service::keep_loaded(ModelKind kind) const {
  std::vector<std::shared_ptr<ModelUse>> uses;
  if (parts_->on_demand) return uses;
  for (const ListedModelPtr& model : parts_->offered_now()) {
    if (model->needs.kind != kind) continue;
    auto use = std::make_shared<ModelUse>(parts_->registry, model);
    if (use->try_begin() != nullptr) uses.push_back(std::move(use));
  }
  return uses;
}

const ServedModel& Service::model(std::string_view name, ModelKind kind) const {
  const ServedModel* served = use(find(name, kind))->try_begin();
  if (served == nullptr) fail(Fault::internal, "the model is not pinned");
  return *served;
}

ModelStatus Service::status_of(const ListedModelPtr& model) const { return parts_->registry->status_of(model); }

std::vector<std::shared_ptr<const ServedModel>> Service::loaded() const { return parts_->registry->loaded(); }

std::shared_ptr<const ServedModel> Service::loaded_by_index(int index) const {
  for (const auto& model : loaded()) {
    if (model->index == index) return model;
  }
  return nullptr;
}

void Service::observe_loads(std::function<void(const ServedModel&)> observer) {
  parts_->registry->observe_loads(std::move(observer));
}

std::unique_ptr<ModelUse> Service::load(ListedModelPtr model, std::optional<bool> pinned) {
  if (pinned == false && !parts_->on_demand) {
    throw Error(Fault::invalid,
                "'pinned' cannot be false without --on-demand, since no request could load the model again", "pinned");
  }
  if (!status_of(model).loaded) parts_->require_movable_models();
  if (pinned == false) parts_->registry->unpin(model->index);
  return std::make_unique<ModelUse>(parts_->registry, std::move(model), KvClaim{}, pinned.value_or(!parts_->on_demand));
}

void Service::unload(const ListedModel& model, std::function<void()> done) {
  parts_->require_movable_models();
  parts_->registry->unload(model.index, std::move(done));
}

audio::VadModel Service::vad_model() const { return runtime::vad_model(parts_->backend.isa); }

batch::Engine& Service::engine() { return parts_->registry->engine(); }

void Service::resize_pool(KvBudget budget) { parts_->registry->resize_pool(budget); }

bool Service::loads_on_demand() const { return parts_->on_demand; }

bool Service::budget_failed_open() const { return parts_->registry->budget_failed_open(); }

std::optional<Bytes> Service::memory_limit() const { return parts_->plan.limit; }

std::optional<accel::DeviceUsage> Service::device_usage() const { return parts_->registry->backend().device_usage(); }

Bytes Service::request_allowance() const { return parts_->plan.request_allowance; }

const std::shared_ptr<Ledger>& Service::ledger() const { return parts_->ledger; }

Executor& Service::workers() { return parts_->workers; }

void Service::post(std::function<void()> job, bool is_long) {
  if (is_long) {
    parts_->workers.post_to(parts_->long_job_workers, std::move(job));
  } else {
    parts_->workers.post(std::move(job));
  }
}

}  // namespace quire::runtime
