#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/loader.h"

namespace quire::runtime {

// The models that the options name, loaded on one backend.
class ModelRegistry {
 public:
  // Makes the memory plan from the configs alone, so that what cannot fit or run is refused before it is downloaded.
  // Then fetches and loads every model.
  explicit ModelRegistry(const ServiceOptions& options);

  const MemoryPlan& plan() const { return plan_; }
  const accel::Backend& backend() const { return *backend_; }

  std::span<const std::reference_wrapper<const ServedModel>> models() const { return served_; }
  // As Service::model().
  const ServedModel& model(std::string_view name, ModelKind kind) const;
  const LoadedModel& loaded(const ServedModel& model) const { return loaded_[model.index]; }
  // For an engine, which this must outlive.
  std::vector<batch::EngineModel> engine_models() const;

 private:
  const MemoryPlan plan_;
  const std::unique_ptr<accel::Backend> backend_;
  std::vector<LoadedModel> loaded_;
  std::vector<std::reference_wrapper<const ServedModel>> served_;
};

}  // namespace quire::runtime
