#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/inspection/inspection.h"
#include "cli/io/report_json.h"

namespace quire::cli {
namespace {

using Report = nlohmann::ordered_json;

Report served_model_report(const InspectedModel& model, const runtime::ModelNeeds& needs, const ServedPart& served) {
  const execution::Workload& workload = model.workload;
  const Bytes cross = needs.cache.cross_blocks * needs.cache.block_bytes;
  return {{"kind", name_of(needs.kind)},
          {"precision", name_of(needs.precision)},
          {"weight_format", needs.weight_format},
          {"weights_bytes", needs.weights},
          {"scratch_bytes", needs.scratch},
          {"board_bytes", needs.device},
          {"block_bytes", needs.cache.block_bytes},
          {"window_block_bytes", needs.cache.window_block_bytes},
          {"kv_bytes", (needs.request_bytes(workload.context) - needs.request_bytes(0)) * workload.batch},
          {"state_bytes", needs.cache.state_bytes * workload.batch},
          {"cross_kv_bytes", cross},
          {"max_model_len", served.longest_sequence(needs)},
          {"pool_tokens", or_null(served.tokens(needs))},
          {"concurrent_requests", or_null(served.requests(needs, workload.context))}};
}

Report model_report(const InspectedModel& model, const std::optional<ServedPart>& served) {
  const execution::Estimate& estimate = model.estimate;
  const auto& geometry = estimate.geometry.value;
  const auto& advice = model.advice;
  Report report{
      {"name", model.name},
      {"kv_kind", geometry ? Report(name_of(geometry->kind)) : Report()},
      {"kv_cache_mode", name_of(model.workload.kv_mode)},
      {"kv_bytes_per_token", geometry ? Report(geometry->bytes_per_token(model.workload.kv_mode)) : Report()}};
  Report unavailable = Report::object();
  const auto add = [&](const char* key, const execution::Derived<Bytes>& part) {
    report[key] = or_null(part.value);
    if (!part.value) unavailable[key] = part.basis;
  };
  add("kv_bytes", estimate.kv);
  add("cross_kv_bytes", estimate.cross_kv);
  report["state_bytes"] = geometry && geometry->state_bytes ? Report(estimate.state) : Report();
  add("weights_bytes", estimate.weights);
  add("activation_bytes", estimate.activation);
  add("overhead_bytes", estimate.overhead);
  report["total_bytes"] = or_null(estimate.total());
  report["advice"] = advice ? Report(fmt::format("{}: {}", name_of(advice->mode), advice->reason)) : Report();
  report["advised_kv_cache_mode"] = advice ? Report(name_of(advice->mode)) : Report();
  report["served"] = served && model.needs.value ? served_model_report(model, *model.needs.value, *served) : Report();
  if (!model.needs.value) unavailable["served"] = model.needs.basis;
  report["unavailable"] = unavailable;
  return report;
}

Report device_plan_report(const runtime::DevicePlan& device) {
  return {
      {"pool_bytes", device.pool.limit}, {"used_bytes", device.used}, {"in_host_memory", device.pool.in_host_memory}};
}

Report served_report(const ServedPart& served) {
  return {{"weights_bytes", served.plan.weights()},
          {"scratch_bytes", served.plan.scratch()},
          {"board", served.plan.device ? device_plan_report(*served.plan.device) : Report()},
          {"baseline_bytes", served.plan.baseline},
          {"kv_budget_bytes", or_null(served.pool.bytes)},
          {"resident_bytes", or_null(served.resident_with_full_pool())},
          {"request_allowance_bytes", served.plan.request_allowance},
          {"synthesisers_bytes", served.plan.synthesisers},
          {"spool_bytes", served.plan.spools},
          {"spools_in_memory", served.plan.spools_are_memory},
          {"failed_open", served.pool.failed_open},
          {"refusal", or_null(served.refusal)}};
}

}  // namespace

std::string inspection_as_json(const Inspection& inspection, const Verdict& verdict) {
  Report models = Report::array();
  for (const InspectedModel& model : inspection.models) models.push_back(model_report(model, inspection.served));
  const Report report{{"models", models},
                      {"total_bytes", inspection.complete() ? Report(inspection.known_total()) : Report()},
                      {"available_bytes", or_null(inspection.available.value)},
                      {"fits", or_null(verdict.fits)},
                      {"verdict", verdict.words},
                      {"served", inspection.served ? served_report(*inspection.served) : Report()}};
  return report.dump(2, ' ', /*ensure_ascii=*/false, Report::error_handler_t::replace) + "\n";
}

}  // namespace quire::cli
