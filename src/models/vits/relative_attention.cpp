#include "models/vits/relative_attention.h"

#include <cmath>

#include "accel/vector_math.h"

namespace quire::models {
namespace {

// To [channel][row], so that a query's products run along all the keys at once.
void transpose_signal(const SignalMachine& machine, const Signal& signal, float* transposed) {
  std::vector<float> values(signal.channels);
  for (int row = 0; row < signal.length; ++row) {
    machine.read_row(signal, row, values.data());
    for (std::ptrdiff_t channel = 0; channel < signal.channels; ++channel)
      transposed[channel * signal.length + row] = values[channel];
  }
}

struct RelativeHead {
  const VitsTextEncoder::Layer& layer;
  int window;
  const float* keys;  // both are [head size][keys]
  const float* values;

  // `weights` is scratch, with one for each key. The output replaces the query.
  void attend(const accel::VectorMath& math, int row, std::span<float> query, std::span<float> weights) const {
    const std::size_t size = query.size();
    const RowSpan near = RowSpan{row, row + 1}.widened(window).within({0, static_cast<int>(weights.size())});
    const auto relative = [&](const std::vector<float>& table, int key) { return &table[(key - row + window) * size]; };

    std::ranges::fill(weights, 0.F);
    for (std::size_t at = 0; at < size; ++at) math.add_scaled(weights, keys + at * weights.size(), query[at]);
    for (int key = near.first; key < near.end; ++key)
      weights[key] += math.dot(query, relative(layer.relative_keys, key));
    const float scale = 1 / std::sqrt(static_cast<float>(size));
    const float total = math.exp_sum(weights, math.maximum(weights), scale, weights.data());

    for (std::size_t at = 0; at < size; ++at) query[at] = math.dot(weights, values + at * weights.size());
    for (int key = near.first; key < near.end; ++key)
      math.add_scaled(query, relative(layer.relative_values, key), weights[key]);
    math.scale(query, 1 / total);
  }
};

}  // namespace

void attend_relatively(const SignalMachine& machine, const VitsTextEncoder& encoder,
                       const VitsTextEncoder::Layer& layer, const AttentionSignals& signals) {
  const std::size_t length = signals.queries.length;
  float* keys = machine.at(signals.transposed, 0, signals.transposed.rows.first);
  float* values = keys + encoder.width * length;
  transpose_signal(machine, signals.keys, keys);
  transpose_signal(machine, signals.values, values);

  const std::size_t head_size = encoder.width / encoder.heads;
  machine.for_each_part(signals.queries.filled_rows(), [&](RowSpan part) {
    std::vector<float> queries(encoder.width);
    std::vector<float> weights(length);
    for (int row = part.first; row < part.end; ++row) {
      machine.read_row(signals.queries, row, queries.data());
      for (std::size_t first = 0; first < queries.size(); first += head_size) {
        const RelativeHead head{layer, encoder.window, keys + first * length, values + first * length};
        head.attend(machine.math(), row, std::span(queries).subspan(first, head_size), weights);
      }
      machine.write_row(signals.queries, row, queries.data());
    }
  });
}

}  // namespace quire::models
