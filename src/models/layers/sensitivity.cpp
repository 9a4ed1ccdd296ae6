#include "models/layers/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "accel/vector_math.h"
#include "base/progress.h"
#include "models/weight_count.h"

namespace quire::models {
namespace {

// One weight in this many may keep 8 bits, which is about four matrices in a model of 24 layers.
constexpr Bytes kWeightsPerSensitiveOne = 24;

// Those that int4 would round.
Bytes roundable_weights(const accel::LinearSpec& spec) {
  Bytes weights = 0;
  for (const accel::Projection& part : spec.parts) {
    if (part.weight.quantized || spec.sensitive || spec.keeps_floats) return 0;
    weights += Bytes(part.weight.rows) * part.weight.columns;
  }
  return weights;
}

Bytes sensitive_weights(const LinearSpecs& linears) {
  Bytes weights = 0;
  for (const accel::LinearSpec& spec : linears.specs) weights += roundable_weights(spec);
  return weights / kWeightsPerSensitiveOne;
}

}  // namespace

// Eight bits are just under half a byte more than int4's.
Bytes sensitive_layers_bytes(const LinearSpecs& linears) { return sensitive_weights(linears) / 2; }

SensitivityProbe::SensitivityProbe(accel::Backend& backend, const LinearSpecs& linears)
    : backend_(backend), linears_(linears), peaks_(linears.specs.size()) {
  Progress::add_to_total(count_weights(linears));
}

void SensitivityProbe::measure_and_apply(LinearId linear, accel::Rows input, accel::Rows output) {
  const accel::LinearSpec& spec = linears_.specs[linear];
  const accel::HostRows rows = backend_.read(input);
  std::vector<float> energies;
  for (int index = 0; index < input.count; ++index) {
    std::vector<float> row(rows[index], rows[index] + spec.inputs());
    if (spec.norm) backend_.math().normalize(*spec.norm, row.data(), row.data());
    energies.push_back(backend_.math().dot(row, row.data()));
  }
  if (std::ranges::all_of(energies, [](float energy) { return std::isnormal(energy); })) {
    std::ranges::sort(energies);
    peaks_[linear] = energies.back() / energies[energies.size() / 2];
  }

  const std::unique_ptr<accel::Backend> brief = backend_.for_model(execution::Precision::fp16, /*weight_bytes=*/0);
  brief->linear(*brief->pack(spec), input, output);
  brief->finish();
  Progress::add_to_done(count_weights(spec));
}

std::vector<std::uint8_t> SensitivityProbe::most_sensitive() const {
  std::vector<LinearId> order(peaks_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [this](LinearId linear) { return peaks_[linear]; });
  std::vector<std::uint8_t> chosen(peaks_.size());
  Bytes left = sensitive_weights(linears_);
  for (const LinearId linear : order) {
    const Bytes weights = roundable_weights(linears_.specs[linear]);
    if (weights > left) continue;
    left -= weights;
    chosen[linear] = 1;
  }
  return chosen;
}

}  // namespace quire::models
