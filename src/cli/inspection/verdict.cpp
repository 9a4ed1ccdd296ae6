#include <fmt/format.h>

#include <algorithm>

#include "cli/inspection/inspection.h"
#include "execution/audit/equations.h"

namespace quire::cli {
namespace {

std::string both_ways(Bytes bytes) {
  return fmt::format("{} ({} B)", format_bytes(bytes), execution::group_digits(bytes));
}

// Parts that are known can rule a model out, but only all of them can let it in.
Verdict judge_estimate(const Inspection& inspection, Bytes available) {
  const Bytes total = inspection.known_total();
  if (total > available) {
    return {false, fmt::format("DOES NOT FIT: a shortfall of {}{}", both_ways(total - available),
                               inspection.complete() ? "" : " or more, since the estimate is incomplete")};
  }
  const std::string spare = both_ways(available - total);
  if (inspection.complete()) return {true, fmt::format("FITS with {} of headroom, in an engine that runs it", spare)};
  return {std::nullopt, fmt::format("INCOMPLETE: the known parts leave {}, but the estimate is incomplete", spare)};
}

Bytes pool_needed(const Inspection& inspection, bool whole_workload) {
  Bytes ordinary_request = 0;
  Bytes all_batches = 0;
  for (const InspectedModel& model : inspection.models) {
    if (!model.needs.value) continue;
    ordinary_request = std::max(ordinary_request, model.needs.value->least_pool());
    all_batches += model.needs.value->request_bytes(model.workload.context) * model.workload.batch;
  }
  return whole_workload ? all_batches : ordinary_request;
}

std::string shortened_contexts(const ServedPart& served) {
  std::string words;
  for (const runtime::ModelNeeds& model : served.plan.models) {
    const std::uint64_t longest = served.longest_sequence(model);
    if (longest == static_cast<std::uint64_t>(model.context)) continue;
    words += fmt::format(" The pool limits a sequence of {} to {} of its {} tokens.", model.name,
                         execution::group_digits(longest), execution::group_digits(model.context));
  }
  return words;
}

Verdict judge_plan(const Inspection& inspection, const ServedPart& served, Bytes available, bool whole_workload) {
  const Bytes needed = pool_needed(inspection, whole_workload);
  const char* work = whole_workload ? "the tokens and batch that were asked for" : "one ordinary request";
  // A pool that has a size of the operator's choice, or no cap, may be more than the memory can hold.
  const Bytes total = served.plan.held() + served.plan.set_aside() + needed;
  const Bytes short_of_memory = total - std::min(total, available);
  const Bytes short_of_pool = needed - std::min(needed, served.pool.bytes.value_or(needed));
  if (const Bytes shortfall = std::max(short_of_memory, short_of_pool); shortfall > 0) {
    return {false, fmt::format("DOES NOT FIT: a shortfall of {} in the KV pool, for {}", both_ways(shortfall), work)};
  }
  if (served.pool.failed_open)
    return {std::nullopt, "INCOMPLETE: nothing would cap the pool, since " + served.pool.basis};
  return {true, fmt::format("FITS: `quire serve` would start{}.{}",
                            whole_workload ? fmt::format(", and hold {}", work) : "", shortened_contexts(served))};
}

}  // namespace

Verdict judge(const Inspection& inspection, bool whole_workload) {
  const std::optional<ServedPart>& served = inspection.served;
  if (served && served->refusal) {
    const char* word = served->short_of_memory ? "DOES NOT FIT" : "CANNOT RUN";
    return {false, fmt::format("{}. It would refuse to start: {}", word, *served->refusal)};
  }
  const std::optional<Bytes> available = inspection.available.value;
  if (!available) return {std::nullopt, "INCOMPLETE: the available memory is unknown, so the verdict is incomplete"};
  return served ? judge_plan(inspection, *served, *available, whole_workload) : judge_estimate(inspection, *available);
}

}  // namespace quire::cli
