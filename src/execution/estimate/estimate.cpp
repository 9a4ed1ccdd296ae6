#include "execution/estimate/estimate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "execution/gguf/ggml_type.h"
#include "execution/language_config.h"
#include "execution/safetensors_header.h"

namespace quire::execution {
namespace {

constexpr double kAllocatorFactor = 1.2;
constexpr std::uint64_t kPrefillChunk = 512;

Derived<Bytes> cross_attention_of(const KvGeometry& geometry, KvMode mode) {
  if (!geometry.cross_positions) return {std::nullopt, "no max_source_positions: it grows with the input"};
  return {geometry.sequence_bytes(mode, *geometry.cross_positions),
          fmt::format("per request, for {} encoder positions", *geometry.cross_positions)};
}

}  // namespace

Derived<Bytes> weights_of(std::span<const TensorInfo> tensors, std::optional<Precision> precision,
                          std::string_view format) {
  const std::map<Precision, Bytes> bytes_per_32{
      {Precision::int4, 17}, {Precision::int8, 32}, {Precision::fp16, 64}, {Precision::fp32, 128}};
  Bytes total = 0;
  std::set<std::string_view> types;
  for (const TensorInfo& tensor : tensors) {
    const GgmlType* type = find_ggml_type(tensor.dtype);
    const bool is_quantized = type != nullptr && type->block_values > 1;
    const bool is_float = tensor.dtype.starts_with('F') || tensor.dtype == "BF16";
    const bool converted = precision && (is_quantized ? !is_integer(*precision) : is_float);
    const Bytes values = is_quantized ? tensor.bytes / type->block_bytes * type->block_values
                                      : tensor.bytes * 8 / dtype_bits(tensor.dtype).value_or(8);
    const Bytes bytes = converted ? checked_product({values, bytes_per_32.at(*precision)}) / 32 : tensor.bytes;
    total = checked_product({total + bytes});
    types.insert(tensor.dtype);
  }
  return {total, fmt::format("{} headers: {} tensors of {}, {}", format, tensors.size(), fmt::join(types, " and "),
                             precision ? fmt::format("counted as {}", name_of(*precision)) : "as stored")};
}

Derived<Bytes> activation_reserve(const Config& whole, const Workload& workload) {
  const Config config = language_config(whole);
  const auto hidden = config.find(Field::hidden_size);
  if (!hidden || *hidden == 0) return {std::nullopt, describe_missing(Field::hidden_size)};
  const auto vocabulary = config.find(Field::vocabulary);
  if (!vocabulary) return {std::nullopt, describe_missing(Field::vocabulary)};
  const std::uint64_t ffn = config.find(Field::ffn_width).value_or(checked_product({4, *hidden}));
  const std::uint64_t tokens = std::min(workload.context, kPrefillChunk);
  const Bytes layers = checked_product({2, workload.batch, tokens, *hidden + checked_product({ffn}), 2});
  return {layers + checked_product({workload.batch, *vocabulary, 2}),
          fmt::format("2 x {0} x {1} x ({2} + {3}) x 2 + {0} x {4} x 2", workload.batch, tokens, *hidden, ffn,
                      *vocabulary)};
}

Estimate estimate_memory(const Config& config, const Derived<Bytes>& weights, const Workload& workload) {
  Estimate estimate{.geometry = read_kv_geometry(config), .weights = weights};
  estimate.kv.basis = estimate.geometry.basis;
  estimate.cross_kv.basis = estimate.geometry.basis;
  if (const auto& geometry = estimate.geometry.value) {
    geometry->check(workload.kv_mode, config.origin());
    estimate.kv.value = checked_product({geometry->sequence_bytes(workload.kv_mode, workload.context), workload.batch});
    estimate.state = checked_product({geometry->state_bytes.value_or(0), workload.batch});
    estimate.cross_kv = cross_attention_of(*geometry, workload.kv_mode);
  }
  estimate.activation = activation_reserve(config, workload);

  const Bytes held = weights.value.value_or(0) + estimate.kv.value.value_or(0) + estimate.state +
                     checked_product({estimate.cross_kv.value.value_or(0), workload.batch});
  const auto overhead = static_cast<Bytes>(static_cast<double>(held) * (kAllocatorFactor - 1.0));
  if (weights.value && estimate.kv.value && estimate.cross_kv.value) {
    estimate.overhead = {overhead, "20% of weights and KV cache"};
  } else {
    estimate.overhead.basis = "needs both the weights and the KV cache";
  }
  estimate.known_total = held + overhead + estimate.activation.value.value_or(0);
  return estimate;
}

Bytes automatic_kv_budget(Bytes available, Bytes activation, Bytes weights) {
  const auto usable =
      static_cast<Bytes>(static_cast<double>(available - std::min(available, activation)) / kAllocatorFactor);
  return usable - std::min(usable, weights);
}

}  // namespace quire::execution
