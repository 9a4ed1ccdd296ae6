#pragma once

#include <vector>

#include "batch/engine.h"
#include "runtime/registry/listed_model.h"

// What the options come to before any model is loaded.
namespace quire::runtime {

// The numbers of the named models that are loaded at once, for good. With --on-demand, models that cannot all fit
// take turns instead.
std::vector<int> models_to_pin(const ListedModels& named, const ServiceOptions& options);

// The plan for those. Refuses them, with the figures, if they do not fit.
MemoryPlan checked_plan(const ListedModels& named, const std::vector<int>& pinned, const ServiceOptions& options);

// Downloads a named model that is not loaded yet, since a request never will.
void fetch_for_later(const ModelChoice& model);

batch::EngineOptions engine_options_of(const ServiceOptions& options);

// Tells the operator what became of the budget that they asked for.
void log_pool_cap(const MemoryPlan& plan, KvBudget budget);

}  // namespace quire::runtime
