#pragma once

#include <optional>
#include <string>
#include <vector>

#include "execution/estimate/advisor.h"
#include "execution/estimate/estimate.h"
#include "runtime/memory/memory_plan.h"
#include "runtime/sources/model_source.h"

// What `quire inspect` finds, and the two ways in which it is printed.
namespace quire::cli {

struct InspectedModel {
  std::string name;
  execution::Workload workload;
  std::optional<execution::Precision> precision;  // of the estimate; empty: as stored
  std::optional<std::uint64_t> own_context;
  execution::Estimate estimate;
  std::optional<execution::Advice> advice;
  execution::Derived<runtime::ModelNeeds> needs;  // or why quire does not run it
  std::optional<std::string> obstacle;            // in its config or its files, to loading it
};

// What `serve` would hold for the models that it runs.
struct ServedPart {
  runtime::MemoryPlan plan;
  runtime::PoolCap pool;
  std::optional<std::string> refusal;
  bool short_of_memory = false;  // the refusal is the plan's, and not an obstacle's

  std::optional<Bytes> resident_with_full_pool() const;
  // Each as if the model had the pool to itself. Empty without a cap, and for a model that keeps no K/V.
  std::optional<std::uint64_t> tokens(const runtime::ModelNeeds& model) const;
  std::optional<std::uint64_t> requests(const runtime::ModelNeeds& model, std::uint64_t tokens_each) const;
  // What /v1/models gives as max_model_len.
  std::uint64_t longest_sequence(const runtime::ModelNeeds& model) const;
};

// The one answer, which the text, the JSON and the exit status all give.
struct Verdict {
  std::optional<bool> fits;  // empty: it cannot be told
  std::string words;
};

struct Inspection {
  std::vector<InspectedModel> models;
  execution::Derived<Bytes> available;
  std::optional<ServedPart> served;

  Bytes known_total() const;
  bool complete() const;
};

// For a bare config.json too.
runtime::ModelOutline read_inspected_outline(const std::string& source);

// Each model's precision and KV mode come from `options`, and not from `workload`.
Inspection inspect_models(const runtime::ServiceOptions& options, execution::Workload workload);

// By the plan that `serve` would follow, or by the estimate if quire runs none of the models. With `whole_workload` the
// pool must hold every model's batch at once, and without it one ordinary request.
Verdict judge(const Inspection& inspection, bool whole_workload);

std::string inspection_as_text(const Inspection& inspection, const Verdict& verdict);
std::string inspection_as_json(const Inspection& inspection, const Verdict& verdict);

}  // namespace quire::cli
