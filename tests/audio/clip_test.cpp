#include "audio/clip.h"

#include <gtest/gtest.h>

#include "audio/scene.h"

namespace quire::audio {
namespace {

TEST(Clip, SpeedChangesTheLengthAndNotThePitch) {
  for (const float speed : {0.25F, 0.8F, 1.5F, 4.F}) {
    const Clip clip = at_speed(Scene().tone(2000, 200).clip(), speed);
    EXPECT_NEAR(clip.seconds() * speed, 2, 0.1);
    int rises = 0;
    for (std::size_t at = 1; at < clip.samples.size(); ++at) rises += clip.samples[at - 1] < 0 && clip.samples[at] >= 0;
    EXPECT_NEAR(rises / clip.seconds(), 200, 10);
  }
}

}  // namespace
}  // namespace quire::audio
