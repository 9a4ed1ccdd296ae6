#include "runtime/memory/memory_plan.h"

#include <algorithm>
#include <utility>

#include "accel/backend.h"
#include "audio/tts/synthesiser.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "execution/estimate/estimate.h"

namespace quire::runtime {
namespace {

// By /proc/PID/status on Debian 12, a server with a tiny model holds 36 MiB, and a first transcription maps 4.5 MiB
// more of FFmpeg. benches/memory.py sets the whole plan beside the measured peak.
constexpr Bytes kProcessBytes = 40 * kMiB;
// A load peaks up to 24 MiB above the model's weights, of which its scratch and vocabulary cover a part.
constexpr Bytes kLoadingMarginBytes = 16 * kMiB;

// The index of --prefix-cache-dir and its queue, both full.
constexpr Bytes kDiskCacheBytes = 8 * kMiB;

constexpr Bytes kLeastAllowance = 48 * kMiB;
constexpr Bytes kMostAllowance = kGiB;
constexpr Bytes kAllowanceDivisor = 12;
constexpr std::uint64_t kShortRequestTokens = 128;

Bytes sum_over(const std::vector<ModelNeeds>& models, Bytes ModelNeeds::*part) {
  Bytes total = 0;
  for (const ModelNeeds& model : models) total += model.*part;
  return total;
}

std::string device_refusal(const DevicePlan& device, const std::vector<ModelNeeds>& models, Bytes least_kv) {
  std::string shares;
  for (const ModelNeeds& model : models) shares += fmt::format("{} takes {}, ", model.name, format_bytes(model.device));
  if (least_kv > 0) shares += fmt::format("the K and V of one request {}, ", format_bytes(least_kv));
  const accel::DevicePool& pool = device.pool;
  return fmt::format(
      "the models do not fit in the {}'s pool of {}: {}and staging and scratch {}. Raise {} to {}MiB, or choose "
      "smaller models",
      pool.backend, format_bytes(pool.limit), shares, format_bytes(pool.reserved), pool.size_option,
      divide_up(device.used + least_kv, kMiB));
}

}  // namespace

Bytes ModelNeeds::request_bytes(std::uint64_t tokens) const {
  return cache.request_bytes(std::min<std::uint64_t>(tokens, context));
}

Bytes ModelNeeds::least_pool() const { return request_bytes(reserves_whole_context ? context : kShortRequestTokens); }

// Its scratch is not resident yet, and covers most of what parsing and packing take.
Bytes ModelNeeds::loading_bytes() const { return std::min(weights, kLoadingMarginBytes); }

MemoryPlan::MemoryPlan(std::vector<ModelNeeds> needs, const ServiceOptions& options, std::optional<Bytes> available,
                       TemporarySpace temporary)
    : models(std::move(needs)),
      limit(options.memory_limit),
      available(limit && (!available || *limit < *available) ? limit : available),
      baseline(kProcessBytes + (options.prefix_cache_folder.empty() ? 0 : kDiskCacheBytes) +
               sum_over(models, &ModelNeeds::tokenizer)),
      request_allowance(this->available
                            ? std::clamp(*this->available / kAllowanceDivisor, kLeastAllowance, kMostAllowance)
                            : kMostAllowance),
      synthesisers(options.tts_jobs * audio::kSynthesiserBytes) {
  if (const std::optional<accel::DevicePool> pool = accel::describe_device_pool(options.backend)) {
    baseline += pool->driver_bytes;
    device = DevicePlan{.pool = *pool, .used = pool->reserved + sum_over(models, &ModelNeeds::device)};
  }
  bound_spools(options.max_spool, temporary);
}

MemoryPlan MemoryPlan::with(std::vector<ModelNeeds> needs) const {
  MemoryPlan plan = *this;
  plan.models = std::move(needs);
  plan.baseline += sum_over(plan.models, &ModelNeeds::tokenizer);
  plan.baseline -= sum_over(models, &ModelNeeds::tokenizer);
  return plan;
}

// A disk keeps a tenth of its free space. A folder in memory gets a quarter of what the pool could spare.
void MemoryPlan::bound_spools(Bytes most, TemporarySpace temporary) {
  Bytes bound = std::min(most, temporary.free / 10 * 9);
  if (temporary.in_memory && available) {
    Bytes spare = left_of(*available);
    for (const ModelNeeds& model : models) spare -= std::min(spare, model.least_pool());
    bound = std::min(bound, spare / 4);
  }
  spools = bound;
  spools_are_memory = temporary.in_memory;
}

void MemoryPlan::open_accounts(Ledger& ledger) const {
  const Bytes eighth = request_allowance / 8;
  ledger.set_capacity(Account::clients, 3 * eighth);
  ledger.set_capacity(Account::recordings, eighth);
  ledger.set_capacity(Account::requests, requests_account());
  ledger.set_capacity(Account::spools, spools);
  if (!available) return;
  ledger.set_capacity(Account::models, *available - std::min(*available, request_allowance + spools_in_memory()));
}

Bytes MemoryPlan::weights() const { return sum_over(models, &ModelNeeds::weights); }

Bytes MemoryPlan::scratch() const { return sum_over(models, &ModelNeeds::scratch); }

Bytes MemoryPlan::left_of(Bytes memory) const { return memory - std::min(memory, held() + set_aside()); }

PoolCap MemoryPlan::automatic_cap() const {
  if (!available) return {.failed_open = true, .basis = "the available memory cannot be read"};
  Bytes activation = 0;
  for (const ModelNeeds& model : models) {
    if (!model.activation.value) {
      return {.failed_open = true, .basis = fmt::format("{} has no estimate: {}", model.name, model.activation.basis)};
    }
    activation += *model.activation.value;
  }
  const Bytes estimated = execution::automatic_kv_budget(*available, activation, weights() + device_in_host_memory());
  return {.bytes = std::min(estimated, left_of(*available)),
          .basis = fmt::format("auto, from {}", format_bytes(*available))};
}

bool MemoryPlan::pool_is_on_card() const {
  const auto has_state = [](const ModelNeeds& model) { return model.cache.state_bytes > 0; };
  return device && device->pool.holds_kv && !device->pool.in_host_memory && std::ranges::none_of(models, has_state);
}

std::optional<PoolCap> MemoryPlan::cap_on_device() const {
  if (!device || !device->pool.holds_kv) return std::nullopt;
  const accel::DevicePool& pool = device->pool;
  const bool by_card = !pool.in_host_memory && pool.card_bytes < pool.limit;
  const Bytes limit = by_card ? pool.card_bytes : pool.limit;
  PoolCap cap{.bytes = limit - std::min(limit, device->used),
              .basis = by_card ? "all that the card's memory leaves"
                               : fmt::format("all that the {}'s pool of {} leaves", pool.backend, format_bytes(limit))};
  for (const ModelNeeds& model : models) {
    // With a draft, a block is also one of each kind that the draft has.
    const std::uint64_t blocks = pool.most_blocks / (model.draft_weights > 0 ? 3 : 1);
    for (const Bytes block : {model.cache.block_bytes, model.cache.window_block_bytes}) {
      if (block == 0 || block * blocks >= cap.bytes) continue;
      cap = {.bytes = block * blocks, .basis = fmt::format("the {} blocks that the device's driver allows", blocks)};
    }
  }
  return cap;
}

PoolCap MemoryPlan::cap_for(KvBudget budget) const {
  PoolCap cap = cap_on_host(budget);
  if (pool_is_on_card())
    cap = budget.kind == KvBudget::Kind::fixed ? PoolCap{.bytes = budget.bytes, .basis = "as asked"} : PoolCap{};
  const std::optional<PoolCap> on_device = cap_on_device();
  return on_device && (!cap.bytes || cap.bytes > on_device->bytes) ? *on_device : cap;
}

PoolCap MemoryPlan::cap_on_host(KvBudget budget) const {
  if (budget.kind == KvBudget::Kind::none) {
    if (limit) reject("the KV budget cannot be none under a memory limit of {}", format_bytes(*limit));
    return {.basis = "no cap, as asked"};
  }
  PoolCap cap =
      budget.kind == KvBudget::Kind::fixed ? PoolCap{.bytes = budget.bytes, .basis = "as asked"} : automatic_cap();
  if (limit && (!cap.bytes || *cap.bytes > left_of(*limit))) {
    return {.bytes = left_of(*limit), .basis = fmt::format("all that the limit of {} leaves", format_bytes(*limit))};
  }
  return cap;
}

std::optional<std::string> MemoryPlan::refusal(KvBudget budget) const {
  const auto neediest = std::ranges::max_element(models, {}, &ModelNeeds::least_pool);
  if (device) {
    const Bytes least_kv = device->pool.holds_kv && neediest != models.end() ? neediest->least_pool() : 0;
    if (device->used + least_kv > device->pool.limit) return device_refusal(*device, models, least_kv);
  }
  std::optional<Bytes> room;
  if (budget.kind != KvBudget::Kind::fixed) {
    room = cap_on_host(budget).bytes;
  } else if (limit) {
    room = left_of(*limit);
  }
  // No room at all means that the models themselves are too large, which matters even if they keep no K and V.
  if (neediest == models.end() || !room || *room >= std::max<Bytes>(1, pool_in_host_memory(neediest->least_pool())))
    return std::nullopt;

  const bool by_limit = limit && (available == limit || budget.kind == KvBudget::Kind::fixed);
  const Bytes memory = (by_limit ? limit : available).value_or(0);
  const bool by_estimate = *room < left_of(memory);
  const std::string spools_part =
      spools_in_memory() > 0 ? fmt::format(", with {} for a temporary folder in memory", format_bytes(spools)) : "";
  return fmt::format(
      "the models do not fit in the {} of {}: weights take {}, scratch {}, the process {}, requests {} and "
      "synthesisers {}{}{}. That leaves {} for the KV pool, and one request to {} needs {}. {}",
      by_limit ? "memory limit" : "available memory", format_bytes(memory),
      format_bytes(weights() + device_in_host_memory()), format_bytes(scratch()), format_bytes(baseline),
      format_bytes(request_allowance), format_bytes(synthesisers), spools_part,
      by_estimate ? ", and --kv-budget auto keeps a sixth free" : "", format_bytes(*room), neediest->name,
      format_bytes(neediest->least_pool()),
      by_limit && !by_estimate ? "Raise --memory-limit, or choose smaller models"
                               : "Give it more memory, choose smaller models, or give --kv-budget a size");
}

}  // namespace quire::runtime
