#include "audio/codec/encoder.h"

#include <gtest/gtest.h>

#include "audio/codec/headerless.h"
#include "audio/scene.h"

namespace quire::audio {
namespace {

TEST(AudioEncoder, EveryContainerDecodesToTheSameLengthAndLevel) {
  const Clip clip = Scene().tone(700, 440).clip();
  for (const Encoding encoding : {Encoding::mp3, Encoding::opus, Encoding::aac, Encoding::flac, Encoding::wav}) {
    AudioEncoder encoder(encoding, 24000);
    std::string streamed = encoder.write(clip);
    EXPECT_GT(streamed.size(), 1000) << media_type(encoding);
    streamed += encoder.write(clip);
    streamed += encoder.finish();
    for (const std::string& bytes : {streamed, encode(Scene().tone(1400, 440).clip(), encoding, 24000)}) {
      const Samples heard = decode(Recording::in_memory(bytes));
      EXPECT_NEAR(seconds_of(heard.size()), 1.4, 0.1) << media_type(encoding);
      EXPECT_NEAR(std::ranges::max(std::span(heard).subspan(4000, 4000)), 0.3, 0.05) << media_type(encoding);
    }
  }
}

TEST(AudioEncoder, G711CodesSurviveFfmpegsEncoder) {
  std::string codes;
  // 0x7F is mu-law's negative zero.
  for (int code = 0; code < 256; ++code) codes += static_cast<char>(code == 0x7F ? 0 : code);
  for (const Encoding encoding : {Encoding::mulaw, Encoding::alaw, Encoding::pcm}) {
    EXPECT_EQ(encode({8000, decode_headerless(codes, encoding)}, encoding, 8000), codes);
  }
}

}  // namespace
}  // namespace quire::audio
