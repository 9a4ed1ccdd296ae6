#include "server/wyoming/pcm.h"

#include <cmath>
#include <numbers>

#include "support/errors.h"

namespace quire::server::wyoming {
namespace {

std::vector<std::int16_t> converted_pcm(const PcmFormat& format, const std::vector<std::uint8_t>& bytes) {
  PcmConverter converter(format);
  std::vector<std::int16_t> samples;
  for (const std::uint8_t byte : bytes) {
    std::ranges::copy(converter.convert(std::string(1, static_cast<char>(byte))), std::back_inserter(samples));
  }
  std::ranges::copy(converter.finish(), std::back_inserter(samples));
  return samples;
}

TEST(WyomingPcm, EachWidthIsReadAsAWavFileHasIt) {
  using ::testing::ElementsAre;
  EXPECT_THAT(converted_pcm({16000, 1, 1}, {0x00, 0x80, 0xFF}), ElementsAre(-32768, 0, 32512));
  EXPECT_THAT(converted_pcm({16000, 2, 1}, {0x34, 0x12, 0xFF, 0xFF}), ElementsAre(0x1234, -1));
  EXPECT_THAT(converted_pcm({16000, 3, 1}, {0x01, 0x34, 0x12, 0x00, 0x00, 0x80}), ElementsAre(0x1234, -32768));
  EXPECT_THAT(converted_pcm({16000, 4, 1}, {0xFF, 0xFF, 0xFF, 0x7F}), ElementsAre(32767));
  EXPECT_THAT(converted_pcm({16000, 2, 2}, {100, 0, 50, 0, 10, 0, 0xE2, 0xFF}), ElementsAre(75, -10));
}

TEST(WyomingPcm, AToneKeepsItsPitchAndLengthAtAnotherRate) {
  const auto tone = [](int sample, int rate) { return 10000 * std::sin(2 * std::numbers::pi * 440 * sample / rate); };
  std::vector<std::uint8_t> bytes;
  for (int at = 0; at < 4410; ++at) {
    const auto sample = static_cast<std::uint16_t>(std::lround(tone(at, 44100)));
    bytes.insert(bytes.end(), {static_cast<std::uint8_t>(sample), static_cast<std::uint8_t>(sample >> 8)});
  }
  const std::vector<std::int16_t> samples = converted_pcm({44100, 2, 1}, bytes);
  ASSERT_EQ(samples.size(), 1600);
  for (int at = 100; at < 1500; ++at) EXPECT_NEAR(samples[at], tone(at, 16000), 10);
}

TEST(WyomingPcm, AudioThatEndsWithinASampleIsRefused) {
  EXPECT_ERROR(converted_pcm({16000, 2, 2}, {1, 2, 3, 4, 5, 6}), "ends within a sample");
}

}  // namespace
}  // namespace quire::server::wyoming
