#pragma once

#include <vector>

#include "models/layers/linears.h"
#include "models/layers/recurrent_run.h"

namespace quire::models {

// A gated short convolution: the input is projected to B, C and x, and the output is C conv(B x), channel by channel.
struct ShortConv {
  LinearId in_proj;  // the input's norm, then B, C and x side by side
  LinearId out_proj;
  int width;
  int taps;
  std::vector<float> weights;    // [taps][width]
  std::vector<float> bias;       // [width], or empty
  std::size_t state_offset = 0;  // floats into a sequence's state

  int mixed_width() const { return width; }
  int projected_width() const { return 3 * width; }
  std::size_t state_floats() const { return round_up(std::size_t(taps - 1) * width, kStatePartFloats); }

  // From the output of in_proj to the input of out_proj.
  void mix(accel::Backend& backend, std::span<const RecurrentRun> runs, accel::HostRows projected,
           accel::HostRows mixed) const;
};

}  // namespace quire::models
