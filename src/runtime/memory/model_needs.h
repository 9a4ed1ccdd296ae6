#pragma once

#include "execution/config.h"
#include "runtime/memory/memory_plan.h"

namespace quire::runtime {

// Throws, with the cause, for a model that quire cannot run with these options.
ModelNeeds needs_of(const execution::Config& config, const ModelChoice& model, const ServiceOptions& options);

// Of each model that the options name, from its config alone.
std::vector<ModelNeeds> needs_of_all(const ServiceOptions& options);

}  // namespace quire::runtime
