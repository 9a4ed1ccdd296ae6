#include <gtest/gtest.h>

#include "audio/channels/voices.h"
#include "audio/scene.h"

namespace quire::audio {
namespace {

Track track_of(const Planes& planes) {
  Samples interleaved;
  for (std::size_t at = 0; at < planes.front().size(); ++at) {
    for (const Samples& plane : planes) interleaved.push_back(plane.at(at));
  }
  return {Recording::in_memory(float_wav(interleaved, {}, planes.size()))};
}

Samples mixed(Samples samples, float gain, const Samples& other, float other_gain = 0) {
  for (std::size_t at = 0; at < samples.size(); ++at) samples[at] = gain * samples[at] + other_gain * other[at];
  return samples;
}

std::span<const float> during(const Samples& samples, double from_seconds, double to_seconds) {
  return {&samples.at(static_cast<std::size_t>(from_seconds * kAsrRate)),
          static_cast<std::size_t>((to_seconds - from_seconds) * kAsrRate)};
}

std::vector<ChannelVoice> voices_in(const Planes& planes) {
  VoiceSurvey survey(track_of(planes), hears_low_tones);
  while (survey.advance()) continue;
  return survey.voices();
}

TEST(Downmix, FollowsSpeechFromChannelToChannelAndKeepsMusicWhereNobodySpeaks) {
  const Samples first = Scene().speech(2000).music(14000).samples;
  const Samples second = Scene().music(6000).speech(2000).quiet(8000).samples;
  const Samples mono = all_of(*downmix(track_of({first, second}), hears_low_tones));
  EXPECT_GT(correlation(during(mono, 0, 2), during(first, 0, 2)), 0.99);
  EXPECT_GT(correlation(during(mono, 6, 8), during(second, 6, 8)), 0.99);
  EXPECT_GT(power_of(during(mono, 14, 16)), 0.2 * power_of(during(first, 14, 16)));
}

TEST(Downmix, KeepsAWordThatIsThrownIn) {
  const Samples first = Scene().speech(4000).samples;
  const Samples second = Scene().quiet(2000).speech(200, 330).quiet(1800).samples;
  const Samples mono = all_of(*downmix(track_of({first, second}), hears_low_tones));
  EXPECT_GT(correlation(mono, mixed(first, 1, second, 1)), 0.999);
}

TEST(Downmix, TurnsAChannelOverWhereverItStartsToCancel) {
  const Samples first = Scene().speech(8000).samples;
  Samples second = first;
  for (std::size_t at = second.size() * 3 / 4; at < second.size(); ++at) second[at] = -second[at];
  const Samples mono = all_of(*downmix(track_of({first, second}), hears_low_tones));
  EXPECT_GT(correlation(during(mono, 6.2, 8), during(first, 6.2, 8)), 0.999);
  EXPECT_NEAR(power_of(mono) / power_of(first), 1, 0.03);
}

TEST(Voices, AreNotCopiesOrMusic) {
  const Samples voice = Scene().speech(3000).samples;
  EXPECT_LT(voices_in({voice, voice}).size(), 2);
  EXPECT_EQ(voices_in({voice, mixed(voice, 0.4F, voice)}).size(), 1);
  EXPECT_EQ(voices_in({voice, Scene().tone(3000, 3000).samples}).size(), 1);
}

TEST(Voices, LoseWhatTheyPickUpOfEachOtherButNotTheirOverlap) {
  const Samples first = Scene().speech(4000).quiet(3000).samples;
  const Samples second = Scene().quiet(3000).speech(4000, 330, 230).samples;
  const Planes planes{mixed(first, 1, second, 0.15F), Samples(first.size()), mixed(second, 1, first, 0.15F)};
  const std::vector<ChannelVoice> voices = voices_in(planes);
  ASSERT_EQ(voices.size(), 2);
  const Samples heard = all_of(*voice_source(track_of(planes), voices[1]));
  EXPECT_EQ(power_of(during(heard, 0, 2.9)), 0);
  EXPECT_GT(correlation(during(heard, 3, 7), during(planes[2], 3, 7)), 0.99);
}

}  // namespace
}  // namespace quire::audio
