#include "models/layers/delta_net.h"

#include <array>
#include <cmath>

#include "accel/thread_pool.h"
#include "accel/vector_math.h"

namespace quire::models {
namespace {

float softplus(float x) { return std::max(x, 0.F) + std::log1p(std::exp(-std::abs(x))); }

// One key head with its value heads, which share nothing with the other heads. Their part of the state is the
// convolution's history for Q and for K, and then for each value head its history and its matrix.
class KeyHeadGroup {
 public:
  static int padded_value_size(const DeltaNet& net) {
    return round_up(net.value_size, accel::VectorMath::kDeltaValueRun);
  }
  static std::size_t history_floats(const DeltaNet& net, int channels) {
    return round_up(std::size_t(net.taps - 1) * channels, kStatePartFloats);
  }
  static std::size_t value_head_floats(const DeltaNet& net) {
    return history_floats(net, net.value_size) + std::size_t(net.key_size) * padded_value_size(net);
  }
  static std::size_t floats(const DeltaNet& net) {
    return 2 * history_floats(net, net.key_size) + net.value_heads / net.key_heads * value_head_floats(net);
  }

  KeyHeadGroup(const DeltaNet& net, const accel::VectorMath& math, int key_head, accel::HostRows projected,
               accel::HostRows rates, accel::HostRows mixed)
      : net_(net), math_(math), key_head_(key_head), projected_(projected), rates_(rates), mixed_(mixed) {
    thread_local std::vector<float> scratch;
    const int stride = 2 * net.key_size + padded_value_size(net);
    scratch.resize(std::size_t{RecurrentRun::kMostRows} * stride);
    values_ = {scratch.data(), stride};
    queries_ = {values_.data + padded_value_size(net), stride};
    keys_ = {queries_.data + net.key_size, stride};
  }

  void advance(float* state, int first_row, int rows) const {
    const int size = net_.key_size;
    float* const key_history = state + history_floats(net_, size);
    convolve(key_head_ * size, size, state, first_row, rows, queries_);
    convolve((net_.key_heads + key_head_) * size, size, key_history, first_row, rows, keys_);
    for (int row = 0; row < rows; ++row) {
      set_length(queries_[row], 1 / std::sqrt(static_cast<float>(size)));
      set_length(keys_[row], 1);
    }
    float* const value_states = key_history + history_floats(net_, size);
    const int group = net_.value_heads / net_.key_heads;
    for (int index = 0; index < group; ++index) {
      const int head = net_.tiled ? index * net_.key_heads + key_head_ : key_head_ * group + index;
      advance_value_head(head, value_states + index * value_head_floats(net_), first_row, rows);
    }
  }

 private:
  // A head's parts of successive rows are far apart, which defeats the hardware prefetcher.
  void prefetch_ahead(int row, int rows_left, int first_channel, int channels) const {
    constexpr int kRowsAhead = 4;
    constexpr int kLineFloats = 16;
    if (rows_left <= kRowsAhead) return;
    for (int at = 0; at < channels; at += kLineFloats)
      __builtin_prefetch(projected_[row + kRowsAhead] + first_channel + at);
  }

  void convolve(int first_channel, int channels, float* history, int first_row, int rows,
                accel::HostRows output) const {
    const accel::VectorMath::Convolution convolution{.weights = &net_.conv_weights[first_channel],
                                                     .weight_stride = net_.conv_width(),
                                                     .taps = net_.taps,
                                                     .channels = channels,
                                                     .history = history,
                                                     .with_silu = true};
    for (int row = 0; row < rows; ++row) {
      prefetch_ahead(first_row + row, rows - row, first_channel, channels);
      math_.convolve(convolution, projected_[first_row + row] + first_channel, output[row]);
    }
  }

  void set_length(float* head, float length) const {
    constexpr float kLengthEpsilon = 1e-6F;
    const std::span<float> values(head, net_.key_size);
    math_.scale(values, length / std::sqrt(math_.dot(values, head) + kLengthEpsilon));
  }

  void advance_value_head(int head, float* state, int first_row, int rows) const {
    const int size = net_.value_size;
    convolve(2 * net_.key_heads * net_.key_size + head * size, size, state, first_row, rows, values_);
    std::array<float, RecurrentRun::kMostRows> decays{};
    std::array<float, RecurrentRun::kMostRows> strengths{};
    for (int row = 0; row < rows; ++row) {
      // Subnormal numbers are slow, and such a state is forgotten anyway.
      constexpr float kLeastLogDecay = -60;
      const float* rates = rates_[first_row + row];
      const float step = softplus(rates[net_.value_heads + head] + net_.step_biases[head]);
      decays[row] = std::exp(std::max(net_.log_decays[head] * step, kLeastLogDecay));
      strengths[row] = 1 / (1 + std::exp(-rates[head]));
      std::fill(values_[row] + size, values_[row] + padded_value_size(net_), 0.F);
    }
    math_.apply_delta_rule({.state = state + history_floats(net_, size),
                            .key_size = net_.key_size,
                            .value_size = padded_value_size(net_),
                            .tokens = rows,
                            .queries = queries_,
                            .keys = keys_,
                            .values = values_,
                            .decays = decays.data(),
                            .strengths = strengths.data()});
    for (int row = 0; row < rows; ++row) {
      const std::span<float> output(mixed_[first_row + row] + head * size, size);
      const float* gate = projected_[first_row + row] + net_.conv_width() + head * size;
      prefetch_ahead(first_row + row, rows - row, net_.conv_width() + head * size, size);
      math_.normalize(net_.output_norm, values_[row], output.data());
      math_.multiply_each(output, gate);
      math_.gate_by_sigmoid(output, gate);
    }
  }

  const DeltaNet& net_;
  const accel::VectorMath& math_;
  int key_head_;
  accel::HostRows projected_;
  accel::HostRows rates_;
  accel::HostRows mixed_;
  // In the thread's scratch, for the rows in hand.
  accel::HostRows queries_{};
  accel::HostRows keys_{};
  accel::HostRows values_{};
};

}  // namespace

std::size_t DeltaNet::state_floats() const { return key_heads * KeyHeadGroup::floats(*this); }

void DeltaNet::mix(accel::Backend& backend, std::span<const RecurrentRun> runs, accel::HostRows projected,
                   accel::HostRows rates, accel::HostRows mixed) const {
  const std::size_t floats = KeyHeadGroup::floats(*this);
  backend.threads().run(static_cast<int>(runs.size()) * key_heads, [&](int task, int /*thread*/) {
    const int key_head = task % key_heads;
    const KeyHeadGroup group(*this, backend.math(), key_head, projected, rates, mixed);
    runs[task / key_heads].advance_part(state_offset + key_head * floats, floats,
                                        [&](float* state, int row, int count) { group.advance(state, row, count); });
  });
}

}  // namespace quire::models
