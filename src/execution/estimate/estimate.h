#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "execution/estimate/kv_geometry.h"
#include "execution/tensor_info.h"

// What a model needs in any engine, by rule of thumb. What quire itself would hold is in runtime/memory.
namespace quire::execution {

struct Workload {
  std::uint64_t context = 8192;  // tokens per sequence
  std::uint64_t batch = 1;
  KvMode kv_mode = KvMode::fp16;
};

struct Estimate {
  Derived<KvGeometry> geometry;
  Derived<Bytes> weights;
  Derived<Bytes> kv;        // self-attention, for the whole batch
  Derived<Bytes> cross_kv;  // per request
  Bytes state = 0;          // recurrent, for the whole batch, as far as it is known
  Derived<Bytes> activation;
  Derived<Bytes> overhead;
  Bytes known_total = 0;  // a lower bound when a part is unknown

  bool complete() const { return overhead.value && activation.value; }
  std::optional<Bytes> total() const { return complete() ? std::optional(known_total) : std::nullopt; }
};

// As stored, or with every floating-point element at `precision`.
Derived<Bytes> weights_of(std::span<const TensorInfo> tensors, std::optional<Precision> precision,
                          std::string_view format = "safetensors");

Derived<Bytes> activation_reserve(const Config& config, const Workload& workload);

// Refuses a KV mode that the model cannot use.
Estimate estimate_memory(const Config& config, const Derived<Bytes>& weights, const Workload& workload);

// What is left for K/V once activations, the allocator's share and the weights are taken out. Never below zero.
Bytes automatic_kv_budget(Bytes available, Bytes activation, Bytes weights);

}  // namespace quire::execution
