#include "runtime/service.h"

#include <spdlog/spdlog.h>

#include <atomic>

#include "audio/codec/header_memory.h"
#include "runtime/model_registry.h"
#include "runtime/vad_model.h"

namespace quire::runtime {
namespace {

// Several even on one core, so that one recording leaves a worker for the others.
constexpr int kWorkerThreads = 4;
constexpr int kLongJobThreads = 2;

}  // namespace

struct Service::Parts {
  explicit Parts(const ServiceOptions& options) : registry(options), isa(options.backend.isa) {
    audio::limit_allocations(plan.request_allowance);
    plan.open_accounts(*ledger);
  }

  std::optional<Bytes> adopt_budget(KvBudget budget);

  const ModelRegistry registry;
  const MemoryPlan& plan = registry.plan();
  const std::optional<accel::Isa> isa;
  const std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>();
  Lease models_lease{ledger, Account::models};
  std::atomic<bool> failed_open = false;
  std::optional<batch::Engine> engine;
  Executor long_job_workers{kLongJobThreads};
  Executor workers{kWorkerThreads};  // joining it waits for the long jobs too
};

std::optional<Bytes> Service::Parts::adopt_budget(KvBudget budget) {
  const PoolCap cap = plan.cap_for(budget);
  if (cap.failed_open) {
    spdlog::warn("the KV pool has no cap, because {}; --kv-budget SIZE gives it one", cap.basis);
  } else if (budget.kind == KvBudget::Kind::fixed && cap.bytes < budget.bytes) {
    spdlog::warn("the KV budget of {} is cut to {}, {}", format_bytes(budget.bytes),
                 format_bytes(cap.bytes.value_or(0)), cap.basis);
  } else if (budget.kind != KvBudget::Kind::automatic) {
    spdlog::info("KV budget: {}{}", cap.bytes ? format_bytes(*cap.bytes) + ", " : "", cap.basis);
  }
  for (const ModelNeeds& model : plan.models) {
    if (!cap.bytes || *cap.bytes >= model.least_pool()) continue;
    spdlog::warn("a KV budget of {} is too small for {}, where an ordinary request needs {}", format_bytes(*cap.bytes),
                 model.name, format_bytes(model.least_pool()));
  }
  failed_open = cap.failed_open;
  models_lease.record(plan.held() + plan.synthesisers + cap.bytes.value_or(0));
  return cap.bytes;
}

Service::Service(const ServiceOptions& options) : parts_(std::make_unique<Parts>(options)) {
  const batch::EngineOptions engine_options{.kv_budget = parts_->adopt_budget(options.kv_budget),
                                            .prefix_cache = options.prefix_cache,
                                            .max_queue = options.max_queue};
  parts_->engine.emplace(parts_->registry.engine_models(), engine_options);
}

// Groups that the engine fails may post jobs, which must find the workers and the engine still there.
Service::~Service() {
  parts_->engine->stop();
  parts_->workers.join();
}

std::span<const std::reference_wrapper<const ServedModel>> Service::models() const { return parts_->registry.models(); }

const ServedModel& Service::model(std::string_view name, ModelKind kind) const {
  return parts_->registry.model(name, kind);
}

audio::VadModel Service::vad_model() const { return runtime::vad_model(parts_->isa); }

batch::Engine& Service::engine() { return *parts_->engine; }

void Service::resize_pool(KvBudget budget) { parts_->engine->set_budget(parts_->adopt_budget(budget)); }

bool Service::budget_failed_open() const { return parts_->failed_open; }

std::optional<Bytes> Service::memory_limit() const { return parts_->plan.limit; }

std::optional<accel::DeviceUsage> Service::device_usage() const { return parts_->registry.backend().device_usage(); }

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
