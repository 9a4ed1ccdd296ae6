#include "audio/dsp/noise_reduction.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

namespace quire::audio {
namespace {

double level_of_second(const Samples& signal, int second) {
  double energy = 0;
  for (int at = second * kAsrRate; at < (second + 1) * kAsrRate; ++at) energy += signal[at] * signal[at];
  return 10 * std::log10(energy);
}

TEST(NoiseReduction, LowersTheNoiseAsAskedAndKeepsTheSound) {
  std::mt19937 random(1);
  std::normal_distribution<float> noise(0, 0.01F);
  Samples noisy(3 * kAsrRate + 7);
  for (float& sample : noisy) sample = noise(random);
  for (int at = kAsrRate; at < 2 * kAsrRate; ++at) {
    noisy[at] += static_cast<float>(0.3 * std::sin(2 * std::numbers::pi * 440 * at / kAsrRate));
  }
  Samples reduced = noisy;
  reduce_noise(reduced, 6);
  ASSERT_EQ(reduced.size(), noisy.size());
  EXPECT_NEAR(level_of_second(reduced, 0) - level_of_second(noisy, 0), -6, 0.5);
  EXPECT_NEAR(level_of_second(reduced, 1) - level_of_second(noisy, 1), 0, 0.2);
}

TEST(NoiseReduction, LeavesAClipThatIsTooShortToLearnFrom) {
  Samples clip(700, 0.25F);
  reduce_noise(clip, 6);
  for (const float sample : clip) ASSERT_NEAR(sample, 0.25, 1e-5);
}

}  // namespace
}  // namespace quire::audio
