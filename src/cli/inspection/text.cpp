#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "cli/inspection/inspection.h"
#include "execution/audit/equations.h"

namespace quire::cli {
namespace {

using execution::group_digits;

std::string size_row(std::string_view label, std::optional<Bytes> bytes, std::string_view basis) {
  const std::string figures = bytes ? fmt::format("{:>11} {:>17} B", format_bytes(*bytes), group_digits(*bytes))
                                    : fmt::format("{:>11} {:19}", "unavailable", "");
  std::string row = fmt::format("  {:<19}{}  {}", label, figures, basis);
  row.erase(row.find_last_not_of(' ') + 1);
  return row + "\n";
}

std::string size_row(std::string_view label, const execution::Derived<Bytes>& part) {
  return size_row(label, part.value, part.basis);
}

std::string word_row(std::string_view label, std::string_view words) {
  return fmt::format("  {:<19}{}\n", label, words);
}

std::string model_section(const InspectedModel& model) {
  const execution::Estimate& estimate = model.estimate;
  const execution::Workload& workload = model.workload;
  std::string text = fmt::format("Memory estimate for {}\n", model.name);
  const std::string note = model.own_context && workload.context > *model.own_context
                               ? fmt::format(" (above the model's own limit of {})", *model.own_context)
                               : "";
  text += word_row("Context", fmt::format("{} tokens{}, batch {}", workload.context, note, workload.batch));
  text += word_row("Precision", model.precision ? name_of(*model.precision) : "as stored");
  text += word_row("KV dtype", name_of(workload.kv_mode));
  text += size_row("Weights", estimate.weights);
  if (const auto& geometry = estimate.geometry.value) {
    text += size_row("KV cache", estimate.kv.value,
                     fmt::format("{}, {} B/token: {}", name_of(geometry->kind),
                                 group_digits(geometry->bytes_per_token(workload.kv_mode)), estimate.kv.basis));
    if (estimate.state > 0) text += size_row("Recurrent state", estimate.state, "in fp32, whatever the context");
    if (geometry->cross_positions != 0) text += size_row("Cross-attention KV", estimate.cross_kv);
  } else {
    text += size_row("KV cache", estimate.kv);
  }
  text += size_row("Activation", estimate.activation);
  text += size_row("Allocator overhead", estimate.overhead);
  text += size_row("Total", estimate.known_total, estimate.complete() ? "" : "at least");
  if (model.advice)
    text += word_row("Advice", fmt::format("{}: {}", name_of(model.advice->mode), model.advice->reason));
  if (!model.needs.value) text += word_row("Not served", model.needs.basis);
  return text + "\n";
}

std::string served_precisions(const Inspection& inspection) {
  std::vector<std::string_view> names;
  for (const InspectedModel& model : inspection.models) {
    if (!model.needs.value) continue;
    const std::string_view name = model.needs.value->weight_format;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return fmt::format("{}", fmt::join(names, " and "));
}

std::string describe_other_blocks(const execution::CacheShape& cache) {
  std::string text;
  if (cache.window > 0)
    text += fmt::format(", and up to {} window blocks of {}", cache.most_window_blocks(),
                        format_bytes(cache.window_block_bytes));
  if (cache.state_bytes > 0)
    text += fmt::format(", and {} for each state or snapshot", format_bytes(cache.state_bytes));
  return text;
}

std::string served_section(const Inspection& inspection, const ServedPart& served) {
  const runtime::MemoryPlan& plan = served.plan;
  std::string text = "\nWhat `quire serve` would hold with the same options\n";
  text += size_row("Weights", plan.weights(),
                   plan.device ? fmt::format("beside those in the {}'s pool", plan.device->pool.backend)
                               : fmt::format("packed as {}", served_precisions(inspection)));
  text += size_row("Scratch", plan.scratch(), "");
  if (plan.device) {
    std::string label = plan.device->pool.backend + " pool";
    label.front() = static_cast<char>(std::toupper(label.front()));
    text += size_row(label, plan.device->used,
                     fmt::format("of {}, in {} memory", format_bytes(plan.device->pool.limit),
                                 plan.device->pool.in_host_memory ? "the host's" : "the card's own"));
    for (const runtime::ModelNeeds& model : plan.models)
      text += size_row("", model.device, fmt::format("{}, packed as {}", model.name, model.weight_format));
  }
  text += size_row("Baseline", plan.baseline, "code, libraries, stacks and tokenizers");
  if (served.pool.bytes) {
    text += size_row("KV pool", served.pool.bytes, served.pool.basis);
    text += size_row("Resident", served.resident_with_full_pool(), "once the pool is full");
  } else {
    text += word_row("KV pool", (served.pool.failed_open ? "no cap, because " : "") + served.pool.basis);
  }
  text += size_row("Request allowance", plan.request_allowance, "set aside for bodies, audio and replies");
  text += size_row("Synthesisers", plan.synthesisers, "set aside for their processes");
  if (plan.spools_in_memory() > 0) {
    text += size_row("Spools", plan.spools, "set aside, since the temporary folder is in memory");
  }
  if (served.refusal) return text;
  for (const InspectedModel& model : inspection.models) {
    if (!model.needs.value) continue;
    const runtime::ModelNeeds& needs = *model.needs.value;
    if (needs.least_pool() == 0) {
      text += fmt::format("  {}: takes nothing of the pool; max_model_len is {}\n", model.name,
                          group_digits(needs.context));
      continue;
    }
    const std::uint64_t length = std::min<std::uint64_t>(model.workload.context, needs.context);
    text += fmt::format("  {}: blocks of {}{}; a request of {} tokens takes {}", model.name,
                        format_bytes(needs.cache.block_bytes), describe_other_blocks(needs.cache), length,
                        format_bytes(needs.request_bytes(length)));
    if (served.pool.bytes) {
      text += fmt::format("; the pool holds {} tokens, or {} such requests at once",
                          group_digits(served.tokens(needs).value_or(0)),
                          group_digits(served.requests(needs, length).value_or(0)));
    }
    text += fmt::format("; max_model_len is {}\n", group_digits(served.longest_sequence(needs)));
  }
  return text;
}

}  // namespace

std::string inspection_as_text(const Inspection& inspection, const Verdict& verdict) {
  std::string text;
  for (const InspectedModel& model : inspection.models) text += model_section(model);
  if (inspection.models.size() > 1) {
    text += size_row("All models", inspection.known_total(), inspection.complete() ? "" : "at least");
  }
  text += size_row("Available", inspection.available);
  if (inspection.served) text += served_section(inspection, *inspection.served);
  return text + fmt::format("\n{}\n", verdict.words);
}

}  // namespace quire::cli
