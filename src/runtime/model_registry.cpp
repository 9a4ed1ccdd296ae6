#include "runtime/model_registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <algorithm>

#include "base/host.h"
#include "runtime/memory/model_needs.h"
#include "runtime/openai_model_names.h"

namespace quire::runtime {
namespace {

MemoryPlan plan_memory(const ServiceOptions& options) {
  std::vector<ModelNeeds> needs = needs_of_all(options);
  MemoryPlan plan(std::move(needs), options, available_memory());
  if (const std::optional<std::string> refusal = plan.refusal(options.kv_budget)) reject("{}", *refusal);
  return plan;
}

}  // namespace

ModelRegistry::ModelRegistry(const ServiceOptions& options)
    : plan_(plan_memory(options)), backend_(accel::make_backend(options.backend)) {
  for (int index = 0; index < std::ssize(options.models); ++index) {
    loaded_.push_back(load_model(*backend_, options.models[index], options, plan_.models[index], index));
    served_.emplace_back(*loaded_.back().served);
    // Parsing a tokenizer leaves many small holes in the heap.
    malloc_trim(0);
  }
  backend_->finish();
}

const ServedModel& ModelRegistry::model(std::string_view name, ModelKind kind) const {
  std::vector<std::string_view> fitting;
  for (const ServedModel& model : served_) {
    if (model.kind == kind) fitting.push_back(model.name);
    if (!model.answers_to(name)) continue;
    if (model.kind == kind) return model;
    throw Error(Fault::invalid,
                fmt::format("{} is a {} model, and this needs a {} model", name, name_of(model.kind), name_of(kind)),
                "model");
  }
  if (!fitting.empty() && (name.empty() || is_openai_recognition_name(name)))
    return *std::ranges::find(served_, kind, &ServedModel::kind);
  const std::string message = fitting.empty()
                                  ? fmt::format("no {} model is loaded", name_of(kind))
                                  : fmt::format("the model \"{:.200}\" is not loaded; the {} models are: {}", name,
                                                name_of(kind), fmt::join(fitting, ", "));
  throw Error(Fault::not_found, message, "model", "model_not_found");
}

std::vector<batch::EngineModel> ModelRegistry::engine_models() const {
  std::vector<batch::EngineModel> models;
  models.reserve(loaded_.size());
  for (const LoadedModel& model : loaded_) {
    models.push_back({.name = model.served->name,
                      .traits = model.runner->traits(),
                      .runner = model.runner.get(),
                      .stores = model.runner->stores(),
                      .context = model.served->context});
  }
  return models;
}

}  // namespace quire::runtime
