#pragma once

#include <vector>

#include "models/layers/linears.h"
#include "models/layers/recurrent_run.h"

namespace quire::models {

// Gated DeltaNet, a linear attention. Each value head keeps a matrix that maps keys to values. A token fades it, and
// corrects what it gives for the token's own key.
struct DeltaNet {
  LinearId in_proj;     // the input's norm, then Q, K, V and the output's gate side by side
  LinearId rates_proj;  // the same norm, then for each value head its strength, and then its step
  LinearId out_proj;
  int key_heads;
  int value_heads;
  int key_size;
  int value_size;
  bool tiled;  // value head h goes with key head h % key_heads, and not with those of its neighbours
  int taps;
  std::vector<float> conv_weights;  // [taps][Q, K and V's channels]
  std::vector<float> log_decays;    // [value heads], for a step of 1
  std::vector<float> step_biases;   // [value heads]
  accel::Norm output_norm;          // of each head
  std::size_t state_offset = 0;     // floats into a sequence's state

  int mixed_width() const { return value_heads * value_size; }
  int conv_width() const { return 2 * key_heads * key_size + mixed_width(); }
  int projected_width() const { return conv_width() + mixed_width(); }
  std::size_t state_floats() const;

  // From the outputs of in_proj and rates_proj to the input of out_proj.
  void mix(accel::Backend& backend, std::span<const RecurrentRun> runs, accel::HostRows projected,
           accel::HostRows rates, accel::HostRows mixed) const;
};

}  // namespace quire::models
