#pragma once

#include <optional>
#include <string>
#include <vector>

#include "execution/advisor.h"
#include "execution/estimate.h"
#include "tasks/memory_plan.h"

// What `quire inspect` finds, and the two ways in which it is printed.
namespace quire::cli {

struct InspectedModel {
  std::string name;
  execution::Workload workload;
  std::optional<std::uint64_t> own_context;
  execution::Estimate estimate;
  std::optional<execution::Advice> advice;
  execution::Derived<tasks::ModelNeeds> needs;  // or why quire does not run it
  std::optional<std::string> obstacle;          // in its config or its files, to loading it
};

// What `serve` would hold for the models that it runs.
struct ServedPart {
  tasks::MemoryPlan plan;
  tasks::PoolCap pool;
  std::optional<std::string> refusal;

  std::optional<Bytes> resident_with_full_pool() const;
  // Each as if the model had the pool to itself. Empty without a cap.
  std::optional<std::uint64_t> tokens(const tasks::ModelNeeds& model) const;
  std::optional<std::uint64_t> requests(const tasks::ModelNeeds& model, std::uint64_t tokens_each) const;
};

struct Inspection {
  std::vector<InspectedModel> models;
  std::optional<execution::Precision> precision;
  execution::Derived<Bytes> available;
  std::optional<ServedPart> served;

  Bytes known_total() const;
  bool complete() const;
  // Parts that are known can rule a model out, but only all of them can let it in.
  std::optional<bool> fits() const;
};

// For a bare config.json too.
execution::Config read_inspected_config(const std::string& source);

// Each model's KV mode comes from `options`, and not from `workload`.
Inspection inspect_models(const tasks::ServiceOptions& options, std::optional<execution::Precision> precision,
                          execution::Workload workload);

std::string inspection_as_text(const Inspection& inspection);
std::string inspection_as_json(const Inspection& inspection);

}  // namespace quire::cli
