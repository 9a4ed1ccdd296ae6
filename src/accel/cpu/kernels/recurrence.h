#pragma once

// The mixers that carry a state from token to token. Each takes its tokens one at a time, with the same arithmetic
// however many come together.

#include "accel/cpu/kernels/rows.h"

[[gnu::flatten]] void convolve(const Convolution& convolution, const float* input, float* output) {
  const Convolution job = convolution;
  for_each_piece(job.channels, [&](Piece piece) {
    Floats later = piece.read(input);
    Floats sum = later * piece.read(job.weights + (job.taps - 1) * job.weight_stride);
    for (std::ptrdiff_t tap = job.taps - 2; tap >= 0; --tap) {
      float* const kept = job.history + tap * job.channels;
      const Floats earlier = piece.read(kept);
      piece.write(kept, later);
      sum = fused(earlier, piece.read(job.weights + tap * job.weight_stride), sum);
      later = earlier;
    }
    piece.write(output, job.with_silu ? activate<Activation::silu>(sum) : sum);
  });
}

// A state is stored as [strips][key_size][kDeltaStrip]. Its columns are independent, so one strip takes all the tokens
// while it stays in the first-level cache.
constexpr int kDeltaVectors = 2;
constexpr int kDeltaStrip = kDeltaVectors * kLanes;
static_assert(kDeltaValueRun % kDeltaStrip == 0);

using StripSums = Floats[kDeltaVectors];

// strip = strip x decay + key x delta, and output = query x strip. With kRecalls, also recalled = next key x strip.
template <bool kRecalls>
[[gnu::always_inline]] inline void update_strip(const DeltaRule& job, float* strip, int token, const StripSums& delta,
                                                StripSums& recalled, float* output) {
  const float* const key = row_of(job.keys, token);
  const float* const query = row_of(job.queries, token);
  const Floats decay = splat(job.decays[token]);
  const std::ptrdiff_t strip_floats = std::ptrdiff_t{job.key_size} * kDeltaStrip;
  StripSums sums{};
  for (Floats& sum : recalled) sum = Floats{};
  for (int at = 0; at < job.key_size; ++at, strip += kDeltaStrip) {
    for (int line = 0; !kRecalls && line < kDeltaStrip; line += 16) __builtin_prefetch(strip + strip_floats + line);
#pragma GCC unroll 2
    for (std::ptrdiff_t vector = 0; vector < kDeltaVectors; ++vector) {
      const Floats updated = fused(load<Floats>(strip + vector * kLanes), decay, splat(key[at]) * delta[vector]);
      store(strip + vector * kLanes, updated);
      sums[vector] = fused(updated, splat(query[at]), sums[vector]);
      if constexpr (kRecalls) recalled[vector] = fused(updated, splat(key[job.keys.stride + at]), recalled[vector]);
    }
  }
  store(output, sums[0]);
  store(output + kLanes, sums[1]);
}

[[gnu::flatten]] void apply_delta_rule(const DeltaRule& rule) {
  const DeltaRule job = rule;
  float* strip = job.state;
  for (int column = 0; column < job.value_size; column += kDeltaStrip) {
    StripSums recalled{};
    for (std::ptrdiff_t at = 0; at < job.key_size; ++at) {
#pragma GCC unroll 2
      for (std::ptrdiff_t vector = 0; vector < kDeltaVectors; ++vector) {
        recalled[vector] =
            fused(load<Floats>(strip + at * kDeltaStrip + vector * kLanes), splat(job.keys.data[at]), recalled[vector]);
      }
    }
    for (int token = 0; token < job.tokens; ++token) {
      float* const value = row_of(job.values, token) + column;
      StripSums delta;
#pragma GCC unroll 2
      for (std::ptrdiff_t vector = 0; vector < kDeltaVectors; ++vector) {
        const Floats surprise =
            fused(recalled[vector], splat(-job.decays[token]), load<Floats>(value + vector * kLanes));
        delta[vector] = surprise * job.strengths[token];
      }
      if (token + 1 < job.tokens) {
        update_strip<true>(job, strip, token, delta, recalled, value);
      } else {
        update_strip<false>(job, strip, token, delta, recalled, value);
      }
    }
    strip += std::ptrdiff_t{job.key_size} * kDeltaStrip;
  }
}
