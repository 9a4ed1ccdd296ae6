#pragma once

#include "execution/config.h"
#include "runtime/memory/memory_plan.h"

namespace quire::runtime {

// Throws, with the cause, for a model that quire cannot run with these options.
ModelNeeds needs_of(const execution::Config& config, const ModelChoice& model, const ServiceOptions& options);

// Reads nothing else of a model that is not on disk yet.
execution::Config read_model_config(const std::string& source);

}  // namespace quire::runtime
