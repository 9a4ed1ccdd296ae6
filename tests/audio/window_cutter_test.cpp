#include "audio/window_cutter.h"

#include <gtest/gtest.h>

#include <cmath>

namespace quire::audio {
namespace {

// Syllables of 0.2 s with gaps too short to cut in, and silence in the given frames.
Samples babble(int frames, const std::vector<FrameRange>& silences) {
  Samples samples(static_cast<std::size_t>(frames) * kFrameSamples);
  for (int i = 0; i < std::ssize(samples); ++i) {
    samples[i] = (i / kFrameSamples % 30 < 20 ? 0.3F : 0.01F) * static_cast<float>(std::sin(0.3 * i));
  }
  for (const auto [start, end] : silences)
    std::fill_n(&samples[start * kFrameSamples], (end - start) * kFrameSamples, 0);
  return samples;
}

std::vector<FrameRange> windows_of(const Samples& samples) {
  WindowCutter cutter(memory_source(samples));
  std::vector<FrameRange> windows;
  while (!cutter.ended()) {
    const std::optional<Window> window = cutter.next();
    if (!window) continue;
    const int start = static_cast<int>(window->start / kFrameSamples);
    windows.push_back({start, start + window->loudness.frames()});
    EXPECT_TRUE(std::equal(window->samples.begin(), window->samples.end(), &samples[window->start]));
    EXPECT_EQ(cutter.blocked(), window->ends_in_speech);
    if (cutter.blocked()) cutter.resume_at(2700);
  }
  EXPECT_EQ(cutter.seconds(), seconds_of(samples.size()));
  return windows;
}

TEST(WindowCutter, LeavesAClipWhole) {
  EXPECT_EQ(windows_of(babble(3000, {{0, 900}, {2000, 2100}})), (std::vector<FrameRange>{{0, 3000}}));
}

TEST(WindowCutter, CutsInPausesAndLeavesNoGap) {
  EXPECT_EQ(windows_of(babble(7000, {{2760, 2820}, {5400, 5460}})),
            (std::vector<FrameRange>{{0, 2795}, {2795, 5435}, {5435, 7000}}));
}

TEST(WindowCutter, ResumesWhereItIsToldWhenThereIsNoPause) {
  EXPECT_EQ(windows_of(babble(4000, {})), (std::vector<FrameRange>{{0, 3000}, {2700, 4000}}));
}

TEST(WindowCutter, PassesOverLongSilence) {
  const std::vector<FrameRange> windows = windows_of(babble(9500, {{0, 9100}}));
  ASSERT_EQ(windows.size(), 1);
  EXPECT_NEAR(windows[0].start, 9050, 10);
  EXPECT_EQ(windows[0].end, 9500);
}

}  // namespace
}  // namespace quire::audio
