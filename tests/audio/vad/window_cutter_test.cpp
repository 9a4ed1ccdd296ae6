#include "audio/vad/window_cutter.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "audio/scene.h"

namespace quire::audio {
namespace {

// Each window's start and end, in whole seconds. "~" marks one without speech, and "+" one that is open-ended, after
// which the cutter is told to go on from 27 s.
std::string windows_of(const Scene& scene) {
  WindowCutter cutter(memory_source(scene.samples), hears_low_tones);
  std::string windows;
  while (!cutter.ended()) {
    const std::optional<Window> window = cutter.next();
    if (!window) continue;
    windows += fmt::format("{}{:.0f}-{:.0f}{} ", window->has_speech() ? "" : "~", window->seconds_at(0),
                           window->end_seconds(), window->open_ended ? "+" : "");
    EXPECT_TRUE(std::equal(window->samples.begin(), window->samples.end(), &scene.samples[window->start]));
    EXPECT_EQ(cutter.blocked(), window->open_ended);
    if (cutter.blocked()) cutter.resume_at(2700);
  }
  EXPECT_EQ(cutter.seconds(), seconds_of(scene.samples.size()));
  return windows;
}

TEST(WindowCutter, LeavesAClipWhole) {
  EXPECT_EQ(windows_of(Scene().quiet(9000).speech(5000).quiet(6000).speech(2000).music(2000).speech(6000)), "0-30 ");
}

TEST(WindowCutter, CutsInPausesAndLeavesNoGap) {
  EXPECT_EQ(windows_of(Scene().speech(27600).quiet(600).speech(25800).quiet(600).speech(15400)), "0-28 28-54 54-70 ");
}

TEST(WindowCutter, ResumesWhereItIsToldWhenThereIsNoPause) {
  EXPECT_EQ(windows_of(Scene().speech(40000)), "0-30+ 27-40 ");
}

TEST(WindowCutter, PassesOverSilenceAndSteadySound) {
  EXPECT_EQ(windows_of(Scene().quiet(91300).speech(3700)), "91-95 ");
  EXPECT_EQ(windows_of(Scene().tone(40000, 3000)), "");
  EXPECT_EQ(windows_of(Scene().quiet(10)), "");
}

TEST(WindowCutter, GivesLongMusicWindowsOfItsOwn) {
  EXPECT_EQ(windows_of(Scene().speech(4700).music(7000).speech(3300)), "0-5 ~5-11 11-15 ");
  EXPECT_EQ(windows_of(Scene().music(35700).speech(3300)), "~0-30+ ~27-35 35-39 ");
}

TEST(Activity, CountsATraceOfAVoiceOnlyNearSpeech) {
  std::vector<float> probabilities(1000);
  std::fill_n(&probabilities[100], 104, 0.9F);
  for (const int frame : {300, 450, 900}) probabilities[frame] = 0.2F;
  const Activity activity(Scene().quiet(10000).samples, probabilities);
  EXPECT_EQ(activity.pauses(), (std::vector<FrameRange>{{0, 100}, {200, 1000}}));
  EXPECT_EQ(activity.lulls(), (std::vector<FrameRange>{{0, 100}, {451, 1000}}));
}

}  // namespace
}  // namespace quire::audio
