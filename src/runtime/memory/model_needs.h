#pragma once

#include "runtime/memory/memory_plan.h"
#include "runtime/sources/model_source.h"

namespace quire::runtime {

// Throws, with the cause, for a model that quire cannot run with these options.
ModelNeeds needs_of(const ModelOutline& outline, const ModelChoice& model, const ServiceOptions& options);

// Of each model that the options name, from its config alone.
std::vector<ModelNeeds> needs_of_all(const ServiceOptions& options);

// Gives --draft to the first text model, unless that has a draft of its own.
void assign_draft(ServiceOptions& options);

}  // namespace quire::runtime
