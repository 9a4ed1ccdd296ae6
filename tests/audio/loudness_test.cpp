#include "audio/loudness.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace quire::audio {
namespace {

// Noise at -40 dB with loud tones in the given frames, all times `gain`.
Samples bursts(int frames, const std::vector<FrameRange>& loud, float gain = 1) {
  std::mt19937 random(1);
  std::normal_distribution<float> noise(0, 0.01F);
  Samples samples(static_cast<std::size_t>(frames) * kFrameSamples);
  for (float& sample : samples) sample = gain * noise(random);
  for (const FrameRange range : loud) {
    for (int i = range.start * kFrameSamples; i < range.end * kFrameSamples; ++i) {
      samples[i] += gain * 0.3F * static_cast<float>(std::sin(0.3 * i));
    }
  }
  return samples;
}

TEST(Loudness, SilenceAndSteadyNoiseHoldNoSound) {
  EXPECT_EQ(Loudness(Samples()).sound().length(), 0);
  EXPECT_EQ(Loudness(Samples(kSpeechRate)).sound().length(), 0);
  EXPECT_EQ(Loudness(Samples(kSpeechRate, 0.2F)).sound().length(), 0);
  Samples padded_noise = bursts(500, {});
  padded_noise.resize(kWindowSamples);
  EXPECT_EQ(Loudness(padded_noise).sound().length(), 0);
}

TEST(Loudness, FindsTheSameSoundAndPausesAtAnyVolume) {
  for (const float gain : {1.0F, 0.003F}) {
    const Loudness loudness(bursts(500, {{100, 200}, {250, 300}}, gain));
    EXPECT_NEAR(loudness.sound().start, 95, 5);
    EXPECT_NEAR(loudness.sound().end, 305, 5);
    EXPECT_NEAR(loudness.loud_frames({0, 500}), 150, 2);
    EXPECT_EQ(loudness.pauses(20), (std::vector<FrameRange>{{0, 100}, {200, 250}, {300, 500}}));
  }
}

TEST(Loudness, OnlyWhatComesAndGoesHasContrast) {
  // A tone of amplitude 0.3 is 26.5 dB above noise of deviation 0.01.
  EXPECT_NEAR(Loudness(bursts(500, {{200, 230}})).contrast(), 26.5, 1.5);
  EXPECT_NEAR(Loudness(bursts(60, {{0, 30}})).contrast(), 26.5, 1.5);
  EXPECT_LT(Loudness(bursts(500, {{200, 500}})).contrast(), 1);
}

TEST(Loudness, JudgesAQuietSpeakerByTheirOwnLevelButNotABreath) {
  // Four fifths of a phrase are syllables.
  const auto speech = [](int frames, const std::vector<FrameRange>& phrases, float gain) {
    std::vector<FrameRange> syllables;
    for (const FrameRange phrase : phrases) {
      for (int start = phrase.start; start < phrase.end; start += 50) syllables.push_back({start + 10, start + 50});
    }
    return bursts(frames, syllables, gain);
  };
  const auto after_loud_speech = [&](const std::vector<FrameRange>& quiet_phrases) {
    Samples samples = speech(2000, {{100, 2000}}, 1);
    std::ranges::copy(speech(1000, quiet_phrases, 0.01F), std::back_inserter(samples));
    return Loudness(samples);
  };
  const Loudness speaker = after_loud_speech({{100, 700}, {740, 990}});
  EXPECT_NEAR(speaker.loud_frames({2000, 3000}), 680, 3);
  EXPECT_EQ(cut_at_pause(speaker), 2725);
  EXPECT_EQ(after_loud_speech({{100, 150}}).loud_frames({2010, 3000}), 0);
}

TEST(Loudness, TakesTheNoiseOfTwoJoinedRoomsForAPause) {
  Samples samples = bursts(200, {{50, 100}});
  for (const Samples& part : {bursts(50, {}, 0.05F), bursts(200, {{100, 150}})}) {
    std::ranges::copy(part, std::back_inserter(samples));
  }
  EXPECT_EQ(Loudness(samples).loud_frames({110, 340}), 0);
}

TEST(Loudness, CutsInALatePauseAndNeverInAConsonant) {
  const auto cut = [](const std::vector<FrameRange>& loud) { return cut_at_pause(Loudness(bursts(3000, loud))); };
  EXPECT_EQ(cut({{200, 2000}, {2100, 2800}, {2830, 2950}, {2960, 3000}}), 2815);
  EXPECT_EQ(cut({{200, 2750}, {2800, 2850}, {2870, 3000}}), 2775);
  EXPECT_EQ(cut({{200, 1000}}), 2975);
  EXPECT_EQ(cut({{200, 2500}, {2510, 3000}}), std::nullopt);
}

}  // namespace
}  // namespace quire::audio
