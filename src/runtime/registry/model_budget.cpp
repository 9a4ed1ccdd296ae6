#include "runtime/registry/model_budget.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

namespace quire::runtime {
namespace {

constexpr Bytes kUnboundedRoom = std::numeric_limits<Bytes>::max() / 4;

bool is_among(int model, std::span<const int> models) { return std::ranges::count(models, model) > 0; }

}  // namespace

void ModelBudget::set(KvBudget budget) {
  plan_.cap_for(budget);  // for its refusal alone
  budget_ = budget;
}

MemoryPlan ModelBudget::plan_for(std::span<const int> models) const {
  std::vector<ModelNeeds> needs;
  for (const int model : models) needs.push_back(models_.at(model)->needs);
  return plan_.with(std::move(needs));
}

Bytes ModelBudget::room_beside(std::span<const int> models) const {
  const MemoryPlan plan = plan_for(models);
  const Bytes left = plan.pool_is_on_card() ? kUnboundedRoom : plan.left().value_or(kUnboundedRoom);
  return budget_.kind == KvBudget::Kind::automatic ? plan.cap_for(budget_).bytes.value_or(left) : left;
}

Bytes ModelBudget::least_pool(int model) const { return std::max<Bytes>(1, models_.at(model)->needs.least_pool()); }

Bytes ModelBudget::loading_bytes(int model) const { return models_.at(model)->needs.loading_bytes(); }

PoolCap ModelBudget::cap_beside(std::span<const int> resident, std::span<const int> pinned) const {
  const MemoryPlan plan = plan_for(resident);
  PoolCap cap = plan.cap_for(budget_);
  const bool all_are_pinned = std::ranges::all_of(resident, [&](int model) { return is_among(model, pinned); });
  // Models that come and go may fill the memory, so beside them no budget can be taken on trust.
  if (const std::optional<Bytes> left = plan.left(); left && !all_are_pinned)
    cap.bytes = std::min(cap.bytes.value_or(*left), *left);
  return cap;
}

std::optional<Bytes> ModelBudget::reach_of(int model, std::vector<int> pinned) const {
  std::vector<int> resident = pinned;
  if (!is_among(model, pinned)) resident.push_back(model);
  return cap_beside(resident, pinned).bytes;
}

std::map<int, batch::ModelBounds> ModelBudget::bounds_of(std::span<const int> resident, const std::vector<int>& pinned,
                                                         Bytes held_back) const {
  std::optional<Bytes> left = plan_for(resident).left();
  if (left) *left -= std::min(*left, held_back);
  std::map<int, batch::ModelBounds> bounds;
  for (const int model : resident) {
    const auto could_leave = [&](int other) { return other != model && !is_among(other, pinned); };
    const bool may_get_more = held_back > 0 || std::ranges::any_of(resident, could_leave);
    bounds[model] = {.reach = reach_of(model, pinned), .ceiling = may_get_more ? left : std::nullopt};
  }
  return bounds;
}

std::string ModelBudget::refusal_of(int model, std::vector<int> pinned) const {
  std::vector<std::string_view> names;
  names.reserve(pinned.size());
  for (const int other : pinned) names.push_back(models_.at(other)->name());
  const std::string beside = pinned.empty() ? "" : fmt::format(" beside the pinned {}", fmt::join(names, ", "));
  const Bytes room = room_beside(pinned);
  const ModelNeeds& needs = models_.at(model)->needs;
  const bool by_limit = plan_.limit && plan_.limit == plan_.available;
  const Bytes more = std::max(needs.least_pool(), needs.loading_bytes());
  return fmt::format(
      "{} does not fit in the {} of {}{}: it takes {}, and {} more to load and run one request, where {} are left for "
      "models and the KV pool",
      needs.name, by_limit ? "memory limit" : "available memory", format_bytes(plan_.available.value_or(0)), beside,
      format_bytes(needs.weights + needs.scratch + needs.tokenizer), format_bytes(more), format_bytes(room));
}

}  // namespace quire::runtime
