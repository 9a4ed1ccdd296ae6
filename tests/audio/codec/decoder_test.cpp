#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "audio/dsp/resampler.h"
#include "audio/scene.h"
#include "support/errors.h"
#include "support/files.h"

namespace quire::audio {
namespace {

Samples sine(double hertz, int rate, double seconds) {
  Samples samples(static_cast<std::size_t>(seconds * rate));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    samples[i] = static_cast<float>(0.5 * std::sin(2 * std::numbers::pi * hertz * static_cast<double>(i) / rate));
  }
  return samples;
}

double rms(const Samples& samples) {
  return std::sqrt(std::inner_product(samples.begin(), samples.end(), samples.begin(), 0.0) /
                   static_cast<double>(samples.size()));
}

Samples decode_bytes(std::string bytes) { return decode(Recording::in_memory(std::move(bytes))); }

TEST(AudioDecoder, ReadsInPiecesWhatItReadsAtOnce) {
  const Samples samples = sine(440, kAsrRate, 1);
  const auto source = downmix({Recording::in_memory(float_wav(samples))}, hears_low_tones);
  Samples pieces;
  for (const std::size_t count : {1, 999, 3, 7000, 100000, 5}) source->read(count, pieces);
  EXPECT_EQ(pieces, samples);
  EXPECT_EQ(source->claimed_seconds(), 1.0);
}

TEST(AudioDecoder, TakesAWavLengthAsAHint) {
  const Samples samples = sine(440, kAsrRate, 1);
  for (const std::uint32_t claimed : {0U, 400U, 32000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    EXPECT_EQ(decode_bytes(float_wav(samples, claimed)), samples) << claimed;
  }
}

TEST(AudioDecoder, LeavesOutAChunkAfterTheData) {
  const Samples samples = sine(440, kAsrRate, 1);
  EXPECT_EQ(decode_bytes(float_wav(samples) + std::string("note\4\0\0\0text", 12)), samples);
}

TEST(AudioDecoder, ReadsEachOfJoinedFilesInItsOwnFormat) {
  const Samples samples = sine(440, kAsrRate, 1);
  Samples stereo;
  for (const float sample : samples) stereo.insert(stereo.end(), {sample, sample});
  Samples twice = samples;
  twice.insert(twice.end(), samples.begin(), samples.end());
  const std::string joined = float_wav(samples) + std::string("note\3\0\0\0odd\0", 12) + float_wav(stereo, {}, 2);
  EXPECT_EQ(decode_bytes(joined), twice);
  EXPECT_EQ(decode_bytes(joined + float_wav(samples).substr(0, 20)), twice);
}

TEST(AudioDecoder, ChannelsOfOppositeSignDoNotCancel) {
  const Samples samples = sine(440, kAsrRate, 1);
  Samples stereo;
  for (const float sample : samples) stereo.insert(stereo.end(), {sample, -sample});
  EXPECT_EQ(decode_bytes(float_wav(stereo, {}, 2)), samples);
}

TEST(AudioDecoder, SilencesSamplesThatAreNotNumbers) {
  EXPECT_EQ(decode_bytes(float_wav({0.5F, NAN, INFINITY, -0.25F})), (Samples{0.5F, 0, 0, -0.25F}));
}

TEST(AudioDecoder, NamesTheCauseWhenThereIsNoAudio) {
  EXPECT_ERROR(decode_bytes(""), "empty");
  EXPECT_ERROR(decode_bytes("Minutes of the meeting\n"), "known format");
  EXPECT_ERROR(decode_bytes("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\npart.wav\n"), "known format");
  EXPECT_ERROR(decode_bytes(float_wav({})), "no audio frames");
  EXPECT_ERROR(decode_bytes(float_wav({}).substr(0, 36)), "cut short");
  EXPECT_ERROR(decode_bytes(float_wav(Samples(100), {}, 1, 1)), "sample rate is 1 Hz");
}

TEST(AudioDecoder, AFailedReadIsNotTakenForTheEnd) {
  const testing::TemporaryFolder folder;
  const auto path = folder.write("a.wav", float_wav(sine(440, kAsrRate, 10)));
  const Recording recording = Recording::in_file(File::open(path));
  std::filesystem::resize_file(path, recording.size / 2);
  EXPECT_ERROR(decode(recording), "ends before");
}

TEST(Resampler, KeepsSpeechInPlaceAndRemovesWhatWouldAlias) {
  const Samples expected = sine(1000, kAsrRate, 1);
  for (const int rate : {8000, 22050, 44100, 48000}) {
    const Samples actual = resample(sine(1000, rate, 1), rate, kAsrRate);
    ASSERT_EQ(actual.size(), expected.size()) << rate;
    for (std::size_t i = 100; i < expected.size() - 100; ++i) ASSERT_NEAR(actual[i], expected[i], 1e-3) << rate;
  }
  EXPECT_LT(rms(resample(sine(12000, 48000, 1), 48000, kAsrRate)), 0.005);
}

}  // namespace
}  // namespace quire::audio
