#include "audio/dsp/log_mel.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>

namespace quire::audio {
namespace {

// A rising tone over a faint sawtooth. The expected values are those of transformers' WhisperFeatureExtractor.
Samples chirp(std::size_t count) {
  Samples samples(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double time = seconds_of(i);
    const double sawtooth = static_cast<double>(i * 7919 % 1009) / 1009 - 0.5;
    samples[i] = static_cast<float>(0.3 * std::sin(2 * std::numbers::pi * (100 + 130 * time) * time) + 0.02 * sawtooth);
  }
  return samples;
}

struct MelCell {
  int frame;
  int bin;
  float value;
};

void expect_features(int bins, std::size_t samples, double mean, const std::vector<MelCell>& cells) {
  const std::vector<float> features = LogMel(bins).features(chirp(samples));
  ASSERT_EQ(features.size(), kWindowFrames * bins);
  EXPECT_NEAR(std::accumulate(features.begin(), features.end(), 0.0) / (kWindowFrames * bins), mean, 1e-6);
  for (const auto [frame, bin, value] : cells) EXPECT_NEAR(features[frame * bins + bin], value, 3e-5) << frame;
}

TEST(LogMel, EqualsTransformersOnAPaddedClip) {
  expect_features(80, kAsrRate, -0.6565443,
                  {{0, 0, 1.28250F},
                   {0, 40, -0.10425F},
                   {1, 3, 1.17228F},
                   {50, 5, 1.30492F},
                   {50, 79, -0.16127F},
                   {100, 20, 0.47955F},
                   {101, 9, 0.23642F},
                   {102, 9, -0.67601F},
                   {2999, 79, -0.67601F}});
}

TEST(LogMel, TakesIntegerSamplesSavedAsFloats) {
  Samples unscaled = chirp(kAsrRate);
  for (float& sample : unscaled) sample *= 32768;
  EXPECT_EQ(LogMel(80).features(unscaled), LogMel(80).features(chirp(kAsrRate)));
}

TEST(LogMel, EqualsTransformersOnAFullWindowOf128Bins) {
  expect_features(128, kWindowSamples, -0.2256083,
                  {{0, 0, 1.20674F},
                   {0, 40, 0.15584F},
                   {1, 3, 1.25942F},
                   {50, 127, -0.13326F},
                   {102, 9, 0.19319F},
                   {1500, 60, -0.43178F},
                   {2999, 0, -0.40056F},
                   {2999, 127, 1.14646F}});
}

}  // namespace
}  // namespace quire::audio
