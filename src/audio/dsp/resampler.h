#pragma once

#include <memory>
#include <span>

#include "audio/samples.h"

struct SwrContext;

namespace quire::audio {

// Changes the rate of a stream through a low-pass filter, without delaying it. Equal rates copy the samples exactly.
class Resampler {
 public:
  Resampler(int from_rate, int to_rate);

  // Appends to `out` what is ready. The filter holds back about a millisecond until flush().
  void push(std::span<const float> samples, Samples& out);
  void flush(Samples& out);

 private:
  void convert(const float* samples, int count, Samples& out);

  std::unique_ptr<SwrContext, void (*)(SwrContext*)> context_;  // null for equal rates
};

Samples resample(std::span<const float> samples, int from_rate, int to_rate);

}  // namespace quire::audio
