#pragma once

#include <cstdint>
#include <span>

#include "accel/backend.h"
#include "accel/cpu/kernels.h"

namespace quire::accel {

// Routines over one row on the host, in the chosen instruction set. Safe from any thread.
class VectorMath {
 public:
  static constexpr int kMaximumRun = cpu::kMaximumRun;
  static constexpr int kDeltaValueRun = cpu::kDeltaValueRun;
  static constexpr int kPlaneChannels = cpu::kPlaneChannels;
  static constexpr int kFilterSpareRows = cpu::kFilterSpareRows;
  using FilterRun = cpu::FilterRun;
  using Convolution = cpu::Convolution;
  using Depthwise = cpu::Depthwise;
  using DeltaRule = cpu::DeltaRule;

  explicit VectorMath(const cpu::Kernels& kernels) : kernels_(kernels) {}
  explicit VectorMath(Isa isa) : kernels_(cpu::kernels_for(isa)) {}

  void normalize(const Norm& norm, const float* input, float* output) const {
    const cpu::NormView view{.gain = norm.gain.data(),
                             .bias = norm.bias.empty() ? nullptr : norm.bias.data(),
                             .epsilon = norm.epsilon,
                             .centred = norm.kind == Norm::Kind::layer};
    kernels_.normalize(view, input, output, count(norm.gain));
  }
  float dot(std::span<const float> left, const float* right) const {
    return kernels_.dot(left.data(), right, count(left));
  }
  // values += addends + constant
  void add(std::span<float> values, const float* addends, float constant) const {
    kernels_.add(values.data(), addends, constant, count(values));
  }
  void subtract(std::span<float> values, const float* subtrahends) const {
    kernels_.subtract(values.data(), subtrahends, count(values));
  }
  void scale(std::span<float> values, float factor) const { kernels_.scale(values.data(), factor, count(values)); }
  // values += addends x factor
  void add_scaled(std::span<float> values, const float* addends, float factor) const {
    kernels_.add_scaled(values.data(), addends, factor, count(values));
  }
  void multiply_each(std::span<float> values, const float* factors) const {
    kernels_.multiply_each(values.data(), factors, count(values));
  }
  // values x= sigmoid(gates)
  void gate_by_sigmoid(std::span<float> values, const float* gates) const {
    kernels_.gate_by_sigmoid(values.data(), gates, count(values));
  }
  // values = cap x tanh(values / cap)
  void soft_cap(std::span<float> values, float cap) const { kernels_.soft_cap(values.data(), cap, count(values)); }
  void gelu(std::span<float> values) const { kernels_.gelu(values.data(), count(values)); }
  void apply_filter(const FilterRun& run) const { kernels_.apply_filter(run); }
  // One token's step. `output` may be `input`.
  void convolve(const Convolution& convolution, const float* input, float* output) const {
    kernels_.convolve(convolution, input, output);
  }
  void convolve(const Depthwise& depthwise, float* output) const { kernels_.convolve_depthwise(depthwise, output); }
  void apply_delta_rule(const DeltaRule& rule) const { kernels_.apply_delta_rule(rule); }
  // The largest of each run of kMaximumRun values.
  void run_maxima(std::span<const float> values, float* maxima) const {
    kernels_.run_maxima(values.data(), maxima, count(values));
  }
  float maximum(std::span<const float> values) const { return kernels_.maximum(values.data(), count(values)); }
  // The sum of exp((value - shift) x factor). The terms go to `terms` unless it is null.
  float exp_sum(std::span<const float> values, float shift, float factor, float* terms) const {
    return kernels_.exp_sum(values.data(), shift, factor, terms, count(values));
  }
  float sum_at_least(std::span<const float> values, float floor) const {
    return kernels_.sum_at_least(values.data(), floor, count(values));
  }
  void widen_halves(const std::uint16_t* halves, std::span<float> output) const {
    kernels_.widen_halves(halves, output.data(), count(output));
  }
  void widen_bfloats(const std::uint16_t* bfloats, std::span<float> output) const {
    kernels_.widen_bfloats(bfloats, output.data(), count(output));
  }
  // Saturates at the largest finite half.
  void narrow_to_halves(std::span<const float> values, std::uint16_t* halves) const {
    kernels_.narrow_to_halves(values.data(), halves, count(values));
  }

 private:
  friend class PanelMatrix;

  static int count(std::span<const float> values) { return static_cast<int>(values.size()); }

  const cpu::Kernels& kernels_;
};

}  // namespace quire::accel
