#include "models/vad/silero.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "models/vad/silero_file.h"

namespace quire::models {
namespace {

using accel::Activation;

constexpr int kTransformSize = 256;
constexpr int kHalf = kTransformSize / 2;  // also the hop
constexpr int kFrequencies = kHalf + 1;
constexpr int kTransformsPerStep = 4;
constexpr int kTaps = 3;
// Enough rows to fill the kernels' tiles, and few enough to stay in the cache.
constexpr std::size_t kStepsAtOnce = 12;

// The Fourier transform's windowed cosines are even about the middle sample and its sines odd, and both are 0 at the
// first. So half of each row, [1, 128], does the whole row's work on a frame that is folded in two.
std::vector<float> half_rows(int first_row) {
  const std::vector<float> basis = silero_tensor("stft_conv.weight");
  std::vector<float> halves;
  for (int row = first_row; row < first_row + kFrequencies; ++row) {
    const auto half = std::span(basis).subspan(row * kTransformSize + 1, kHalf);
    halves.insert(halves.end(), half.begin(), half.end());
    halves.back() /= 2;  // folding adds the middle sample to itself
  }
  return halves;
}

accel::SmallLinear gates(accel::Isa isa, std::string_view source) {
  return {isa, Silero::kWidth, silero_tensor(fmt::format("lstm_cell.weight_{}", source)),
          silero_tensor(fmt::format("lstm_cell.bias_{}", source)), Activation::none};
}

}  // namespace

Silero::Silero(accel::Isa isa)
    : isa_(isa),
      math_(isa),
      cosines_(isa, kHalf, half_rows(0), {}, Activation::none),
      sines_(isa, kHalf, half_rows(kFrequencies), {}, Activation::none),
      convolutions_{convolution(1, kFrequencies, kTransformsPerStep, 1), convolution(2, 128, 4, 2),
                    convolution(3, 64, 2, 2), convolution(4, 64, 1, 1)},
      input_gates_(gates(isa, "ih")),
      hidden_gates_(gates(isa, "hh")),
      output_weights_(silero_tensor("final_conv.weight")),
      output_bias_(silero_tensor("final_conv.bias").front()) {}

// The file has [output][channel][tap], and a row of input is [tap][channel].
Silero::Convolution Silero::convolution(int number, int channels, int positions, int stride) const {
  const std::vector<float> stored = silero_tensor(fmt::format("conv{}.weight", number));
  const std::vector<float> bias = silero_tensor(fmt::format("conv{}.bias", number));
  const int inputs = round_up(kTaps * channels, 8);
  std::vector<float> weights(bias.size() * inputs);
  for (int index = 0; index < std::ssize(stored); ++index) {
    const int output = index / kTaps / channels;
    const int channel = index / kTaps % channels;
    weights[output * inputs + index % kTaps * channels + channel] = stored[index];
  }
  return {{isa_, inputs, weights, bias, Activation::relu}, channels, positions, stride};
}

std::vector<float> Silero::Convolution::apply(std::span<const float> input) const {
  const int rows = static_cast<int>(input.size()) / channels;
  std::vector<float> windows(static_cast<std::size_t>(rows / stride) * layer.inputs());
  for (int row = 0; row < rows; row += stride) {
    const int position = row % positions;
    const int first_tap = position == 0 ? 1 : 0;
    const int end_tap = position == positions - 1 ? kTaps - 1 : kTaps;
    std::ranges::copy(input.subspan((row - 1 + first_tap) * channels, (end_tap - first_tap) * channels),
                      &windows[row / stride * layer.inputs() + first_tap * channels]);
  }
  return layer.apply(windows);
}

// [step][transform][frequency]
std::vector<float> Silero::magnitudes(State& state, std::span<const float> samples) const {
  const std::size_t rows = samples.size() / kStepSamples * kTransformsPerStep;
  std::vector<float> even(rows * kHalf);
  std::vector<float> odd(rows * kHalf);
  std::array<float, kStepSamples + 2 * kContextSamples> padded;
  for (std::size_t row = 0; row < rows; ++row) {
    if (row % kTransformsPerStep == 0) {
      const auto step = samples.subspan(row / kTransformsPerStep * kStepSamples, kStepSamples);
      std::ranges::copy(state.context, padded.begin());
      std::ranges::copy(step, padded.begin() + kContextSamples);
      std::copy_n(step.rbegin() + 1, kContextSamples, padded.end() - kContextSamples);
      std::ranges::copy(step.last(kContextSamples), state.context.begin());
    }
    const float* frame = &padded[row % kTransformsPerStep * kHalf];
    for (int at = 0; at < kHalf; ++at) {
      even[row * kHalf + at] = frame[at + 1] + frame[kTransformSize - 1 - at];
      odd[row * kHalf + at] = frame[at + 1] - frame[kTransformSize - 1 - at];
    }
  }
  const std::vector<float> real = cosines_.apply(even);
  const std::vector<float> imaginary = sines_.apply(odd);
  std::vector<float> result(rows * kFrequencies);
  for (std::size_t row = 0; row < rows; ++row) {
    for (int frequency = 0; frequency < kFrequencies; ++frequency) {
      const std::size_t at = row * cosines_.columns() + frequency;
      result[row * kFrequencies + frequency] = std::sqrt(real[at] * real[at] + imaginary[at] * imaginary[at]);
    }
  }
  return result;
}

void Silero::sigmoid(std::span<float> values) const {
  math_.exp_sum(values, /*shift=*/0, /*factor=*/-1, values.data());
  for (float& value : values) value = 1 / (1 + value);
}

// One step of the LSTM, whose tanh(x) is 2 sigmoid(2x) - 1.
float Silero::recur(State& state, std::span<const float> from_input) const {
  std::vector<float> all = hidden_gates_.apply(state.hidden);
  math_.add(all, from_input.data(), 0);
  const auto gate = [&](int index) { return std::span(all).subspan(index * kWidth, kWidth); };
  const std::span input = gate(0);
  const std::span forget = gate(1);
  const std::span candidate = gate(2);
  const std::span output = gate(3);
  for (float& value : candidate) value *= 2;
  sigmoid(all);
  std::array<float, kWidth> squashed;
  for (int at = 0; at < kWidth; ++at) {
    state.cell[at] = forget[at] * state.cell[at] + input[at] * (2 * candidate[at] - 1);
    squashed[at] = 2 * state.cell[at];
  }
  sigmoid(squashed);
  std::array<float, kWidth> rectified;
  for (int at = 0; at < kWidth; ++at) {
    state.hidden[at] = output[at] * (2 * squashed[at] - 1);
    rectified[at] = std::max(state.hidden[at], 0.0F);
  }
  return 1 / (1 + std::exp(-math_.dot(rectified, output_weights_.data()) - output_bias_));
}

std::vector<float> Silero::probabilities(State& state, std::span<const float> samples) const {
  std::vector<float> result;
  while (!samples.empty()) {
    const auto taken = samples.first(std::min(samples.size(), kStepsAtOnce * kStepSamples));
    samples = samples.subspan(taken.size());
    std::vector<float> features = magnitudes(state, taken);
    for (const Convolution& layer : convolutions_) features = layer.apply(features);
    const std::vector<float> from_inputs = input_gates_.apply(features);
    for (std::size_t at = 0; at < from_inputs.size(); at += input_gates_.columns()) {
      result.push_back(recur(state, std::span(from_inputs).subspan(at, input_gates_.columns())));
    }
  }
  return result;
}

}  // namespace quire::models
