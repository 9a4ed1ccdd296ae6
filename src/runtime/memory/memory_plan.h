#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "accel/device_usage.h"
#include "base/bytes.h"
#include "base/ledger.h"
#include "base/temporary_folder.h"
#include "execution/cache_shape.h"
#include "execution/estimate/kv_geometry.h"
#include "runtime/model_kind.h"
#include "runtime/service_options.h"

namespace quire::runtime {

// What serving one model takes, known from its config before any weight is read.
struct ModelNeeds {
  std::string name;
  ModelKind kind = ModelKind::text;
  Bytes weights = 0;  // as packed
  Bytes scratch = 0;
  Bytes device = 0;  // of a device's pool, where its weights then are
  Bytes tokenizer = 0;
  execution::CacheShape cache;
  int context = 0;
  bool reserves_whole_context = false;
  // The estimator's reserve. Empty when it cannot read the config, though the family's defaults may let it load.
  execution::Derived<Bytes> activation;
  execution::Precision precision = execution::Precision::int8;
  std::string weight_format;  // in words: "int8", or "Q4_K, Q6_K as stored"
  Bytes draft_weights = 0;    // the part of `weights` that is its draft's
  std::string language;       // that a voice speaks, as a lower-case code: "en-us"

  // In whole blocks, for at most `context` tokens.
  Bytes request_bytes(std::uint64_t tokens) const;
  // What the pool must hold for the model to be of any use.
  Bytes least_pool() const;
  // What it takes while it loads, beyond what it keeps.
  Bytes loading_bytes() const;
};

struct PoolCap {
  std::optional<Bytes> bytes;  // empty: no cap
  bool failed_open = false;
  std::string basis;
};

struct DevicePlan {
  accel::DevicePool pool;
  Bytes used;
};

// Divides memory between what is held for good, what is set aside, and the KV pool. `inspect` prints the same plan
// that `serve` obeys.
struct MemoryPlan {
  // `available` is what the host and the cgroup have left before anything is loaded.
  MemoryPlan(std::vector<ModelNeeds> needs, const ServiceOptions& options, std::optional<Bytes> available,
             TemporarySpace temporary = temporary_space());

  // The same plan, with other models on the host.
  MemoryPlan with(std::vector<ModelNeeds> needs) const;

  Bytes weights() const;
  Bytes scratch() const;
  Bytes device_in_host_memory() const { return device && device->pool.in_host_memory ? device->used : 0; }
  // Resident once every model has run, without the pool.
  Bytes held() const { return baseline + weights() + scratch() + device_in_host_memory(); }
  // Resident only at a peak.
  Bytes set_aside() const { return request_allowance + synthesisers + spools_in_memory(); }
  Bytes spools_in_memory() const { return spools_are_memory ? spools : 0; }

  // Whether the KV pool takes nothing of the host's memory. Recurrent states are always on the host.
  bool pool_is_on_card() const;
  Bytes pool_in_host_memory(Bytes pool) const { return pool_is_on_card() ? 0 : pool; }

  // Of the available memory, for the pool.
  std::optional<Bytes> left() const { return available ? std::optional(left_of(*available)) : std::nullopt; }

  Bytes requests_account() const { return request_allowance / 2; }
  void open_accounts(Ledger& ledger) const;

  // Refuses `none` under a limit.
  PoolCap cap_for(KvBudget budget) const;
  // Why the models cannot be served, with the figures. A pool that is small by the operator's choice is no reason.
  std::optional<std::string> refusal(KvBudget budget) const;

  std::vector<ModelNeeds> models;
  std::optional<Bytes> limit;
  std::optional<Bytes> available;  // the least of the host's, the cgroup's and the limit
  Bytes baseline = 0;              // code, libraries, stacks and tokenizers
  Bytes request_allowance = 0;
  Bytes synthesisers = 0;
  Bytes spools = 0;  // the bound on uploads and unread replies in the temporary folder
  bool spools_are_memory = false;
  std::optional<DevicePlan> device;

 private:
  void bound_spools(Bytes most, TemporarySpace temporary);
  Bytes left_of(Bytes memory) const;
  PoolCap automatic_cap() const;
  PoolCap cap_on_host(KvBudget budget) const;
  std::optional<PoolCap> cap_on_device() const;
};

}  // namespace quire::runtime
