#include "audio/vad/turn_detector.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "audio/dsp/cue.h"
#include "audio/scene.h"

namespace quire::audio {
namespace {

// As "+start -stop", in milliseconds.
std::string edges_in(const Scene& scene, const TurnOptions& options = {}, int rate = kAsrRate,
                     std::size_t piece = SIZE_MAX) {
  TurnDetector detector(rate, options, hears_low_tones);
  const Clip clip = resampled(scene.clip(), rate);
  std::string text;
  for (std::span rest = clip.samples; !rest.empty(); rest = rest.subspan(std::min(piece, rest.size()))) {
    for (const TurnEdge& edge : detector.feed(rest.first(std::min(piece, rest.size())))) {
      text += fmt::format("{}{} ", edge.kind == TurnEdge::Kind::started ? '+' : '-', edge.sample * 1000 / rate);
    }
  }
  return text;
}

TEST(TurnDetector, BridgesShortPausesAndIgnoresClicksAtAnyRate) {
  const Scene scene = Scene().speech(32).quiet(480).speech(320).quiet(384).speech(320).quiet(600);
  for (const int rate : {8000, 16000, 24000}) {
    EXPECT_EQ(edges_in(scene, {}, rate), "+512 -1536 ");
    EXPECT_EQ(edges_in(scene, {}, rate, /*piece=*/77), "+512 -1536 ");
  }
  EXPECT_EQ(edges_in(scene, {.silence_ms = 300}), "+512 -832 +1216 -1536 ");
}

TEST(TurnDetector, LeavesTheCueOutOnlyWhileItMayRing) {
  const Scene scene = Scene().tone(128, kCueHertz).speech(320).tone(192, kCueHertz).quiet(600);
  EXPECT_EQ(edges_in(scene, {.cue_echo_ms = 300}), "+128 -640 ");
  EXPECT_EQ(edges_in(scene), "+0 -640 ");
}

}  // namespace
}  // namespace quire::audio
