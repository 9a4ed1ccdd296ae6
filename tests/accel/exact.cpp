#include "accel/exact.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace quire::accel::suite {

std::vector<double> exact_norm(const Norm& norm, std::span<const double> values) {
  const double count = static_cast<double>(values.size());
  const double mean = norm.kind == Norm::Kind::layer ? std::accumulate(values.begin(), values.end(), 0.) / count : 0;
  double variance = 0;
  for (const double value : values) variance += (value - mean) * (value - mean) / count;
  std::vector<double> normed(values.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    normed[at] = (values[at] - mean) / std::sqrt(variance + norm.epsilon) * norm.gain[at];
    if (!norm.bias.empty()) normed[at] += norm.bias[at];
  }
  return normed;
}

double exact_activation(Activation activation, double x) {
  switch (activation) {
    case Activation::gelu:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::silu:
      return x / (1 + std::exp(-x));
    case Activation::clamped_swiglu:
      return std::min(x, 7.) / (1 + std::exp(-1.702 * std::min(x, 7.)));
    case Activation::relu:
      return std::max(x, 0.);
    case Activation::none:
      break;
  }
  return x;
}

Attended exact_attention(std::span<const double> query, const Exact& keys, const Exact& values, int count,
                         double scale) {
  Attended result{std::vector<double>(count), std::vector<double>(query.size())};
  double* weights = result.weights.data();
  double* output = result.output.data();
  for (int key = 0; key < count; ++key) {
    weights[key] = scale * std::inner_product(keys[key], keys[key + 1], query.data(), 0.);
  }
  const double most = *std::max_element(weights, weights + count);
  double total = 0;
  for (int key = 0; key < count; ++key) total += weights[key] = std::exp(weights[key] - most);
  for (int key = 0; key < count; ++key) {
    weights[key] /= total;
    const double* value = values[key];
    for (int at = 0; at < values.columns; ++at) output[at] += weights[key] * value[at];
  }
  return result;
}

Exact head_of(const Table& table, int head, int head_size) {
  Exact part(table.rows, head_size);
  for (int row = 0; row < table.rows; ++row) std::copy_n(table[row] + head * head_size, head_size, part[row]);
  return part;
}

}  // namespace quire::accel::suite
