#include "cli/loading/load_service.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "cli/options/board_options.h"
#include "cli/options/service_options.h"
#include "hub/settings.h"
#include "runtime/memory/model_needs.h"
#include "runtime/service.h"

namespace quire::cli {
namespace {

// By default glibc keeps up to eight heaps a core, each at its own peak, and stops mapping large blocks once one has
// been freed. Resident memory would then creep up under a varied load.
void keep_heap_flat() {
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 2 * kMiB);
}

// Only `serve` lets a request choose its model. The other commands take the first of each kind, but
// for voices, which go by language.
void warn_of_unused_models(const runtime::Service& service) {
  for (const auto& model : service.loaded()) {
    const runtime::ServedModel& first = service.model("", model->kind);
    if (first.index != model->index && model->kind != runtime::ModelKind::voice)
      spdlog::warn("{} is not used: this command takes {}, which comes first", model->name, first.name);
  }
}

}  // namespace

runtime::ModelChoice default_model(const runtime::ServiceOptions& options, const std::string& source) {
  if (options.backend.kind != accel::BackendKind::board) return parse_model_choice(source);
  return parse_model_choice(source == kDefaultTextModel ? kBoardTextModel : kBoardAsrModel);
}

void complete_service_options(runtime::ServiceOptions& options, const std::vector<std::string>& defaults) {
  if (options.models.empty() && !options.on_demand) {
    for (const std::string& source : defaults) options.models.push_back(default_model(options, source));
  }
  options.backend.precision = options.asked_precision.value_or(options.backend.precision);
  complete_board_options(options);
  std::set<std::string> names;
  const auto claim = [&](const std::string& name) {
    if (!names.insert(name).second) fail(Fault::usage, "the model name '{}' is given twice: use NAME=SOURCE", name);
  };
  for (const runtime::ModelChoice& model : options.models) {
    claim(model.name);
    std::ranges::for_each(model.aliases, claim);
  }
  if (options.memory_limit && options.kv_budget.kind == runtime::KvBudget::Kind::none) {
    fail(Fault::usage, "--kv-budget none cannot be used with --memory-limit, which must cap the KV cache");
  }
  options.weight_cache_folder = hub::Settings::from_environment().user_caches / "quire";
  runtime::assign_draft(options);
}

std::unique_ptr<runtime::Service> load_service(runtime::ServiceOptions options,
                                               const std::vector<std::string>& defaults) {
  complete_service_options(options, defaults);
  keep_heap_flat();
  auto service = std::make_unique<runtime::Service>(options);
  malloc_trim(0);
  if (!defaults.empty()) warn_of_unused_models(*service);
  return service;
}

}  // namespace quire::cli
