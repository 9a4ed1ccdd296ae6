#include "runtime/registry/start_up.h"

#include <spdlog/spdlog.h>

#include "base/host.h"
#include "runtime/sources/model_source.h"

namespace quire::runtime {
namespace {

MemoryPlan plan_of_pinned(const ListedModels& named, const std::vector<int>& pinned, const ServiceOptions& options) {
  std::vector<ModelNeeds> needs;
  needs.reserve(pinned.size());
  for (const int model : pinned) needs.push_back(named[model]->needs);
  return {std::move(needs), options, available_memory()};
}

}  // namespace

std::vector<int> models_to_pin(const ListedModels& named, const ServiceOptions& options) {
  std::vector<int> pinned;
  for (const ListedModelPtr& model : named) {
    // A command may share its config file with a server, but has no requests to load a model for.
    if (!options.on_demand || model->choice.pinned.value_or(true)) pinned.push_back(model->index);
  }
  if (!options.on_demand || pinned.size() < 2) return pinned;
  if (!plan_of_pinned(named, pinned, options).refusal(options.kv_budget)) return pinned;
  const auto was_not_asked = [&](int model) { return !named[model]->choice.pinned; };
  if (std::erase_if(pinned, was_not_asked) > 0)
    spdlog::info("the models do not fit together, so each is loaded when a request names it");
  return pinned;
}

MemoryPlan checked_plan(const ListedModels& named, const std::vector<int>& pinned, const ServiceOptions& options) {
  MemoryPlan plan = plan_of_pinned(named, pinned, options);
  if (const std::optional<std::string> refusal = plan.refusal(options.kv_budget)) reject("{}", *refusal);
  for (const ListedModelPtr& model : named) {
    if (std::ranges::count(pinned, model->index) > 0) continue;
    std::vector<ModelNeeds> together = plan.models;
    together.push_back(model->needs);
    const std::optional<std::string> refusal = plan.with(together).refusal(options.kv_budget);
    if (refusal) reject("{} could never be loaded: {}", model->name(), *refusal);
  }
  return plan;
}

void fetch_for_later(const ModelChoice& model) {
  open_model_source(model.source);
  if (model.draft) open_model_source(*model.draft);
}

batch::EngineOptions engine_options_of(const ServiceOptions& options) {
  return {
      .prefix_cache = options.prefix_cache,
      .max_queue = options.max_queue,
      .disk_cache = {
          .folder = options.prefix_cache_folder, .limit = options.prefix_cache_on_disk, .tenants = options.tenants}};
}

void log_pool_cap(const MemoryPlan& plan, KvBudget budget) {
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
}

}  // namespace quire::runtime
