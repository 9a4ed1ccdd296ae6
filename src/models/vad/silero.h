#pragma once

#include <array>
#include <span>
#include <vector>

#include "accel/options.h"
#include "accel/small_linear.h"
#include "accel/vector_math.h"

namespace quire::models {

// Silero's voice activity detector: how likely it is that each 32 ms of 16 kHz audio is speech. Threads may share it.
class Silero {
 public:
  static constexpr int kStepSamples = 512;
  static constexpr int kContextSamples = 64;
  static constexpr int kWidth = 128;

  // What it remembers of one stream.
  struct State {
    std::array<float, kContextSamples> context{};
    std::array<float, kWidth> hidden{};
    std::array<float, kWidth> cell{};
  };

  explicit Silero(accel::Isa isa);

  // `samples` is whole steps. A step's result does not depend on how they are divided among calls.
  std::vector<float> probabilities(State& state, std::span<const float> samples) const;

 private:
  // Over three positions, with zeros beyond both ends of a step.
  struct Convolution {
    accel::SmallLinear layer;
    int channels;   // of its input
    int positions;  // of its input, in one step
    int stride;

    std::vector<float> apply(std::span<const float> input) const;
  };

  Convolution convolution(int number, int channels, int positions, int stride) const;
  std::vector<float> magnitudes(State& state, std::span<const float> samples) const;
  float recur(State& state, std::span<const float> from_input) const;
  void sigmoid(std::span<float> values) const;

  accel::Isa isa_;
  accel::VectorMath math_;
  accel::SmallLinear cosines_;
  accel::SmallLinear sines_;
  std::array<Convolution, 4> convolutions_;
  accel::SmallLinear input_gates_;
  accel::SmallLinear hidden_gates_;
  std::vector<float> output_weights_;
  float output_bias_;
};

}  // namespace quire::models
