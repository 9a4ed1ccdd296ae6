#include "audio/codec/stream_decoder.h"

#include <gtest/gtest.h>

#include "audio/scene.h"
#include "support/errors.h"

namespace quire::audio {
namespace {

// In small pieces, as a recorder writes them.
ByteStream trickle(std::string_view& rest) {
  return [&rest](void* out, std::size_t most) {
    const std::size_t count = rest.copy(static_cast<char*>(out), std::min<std::size_t>(most, 700));
    rest.remove_prefix(count);
    return count;
  };
}

TEST(StreamDecoder, GivesSamplesAsTheyComeWhateverLengthTheHeaderClaims) {
  const Samples samples = Scene().speech(3000).samples;
  for (const std::uint32_t claimed : {0U, 4000U, 0x7FFFF000U, 0x80000000U, 0xFFFFFFFFU}) {
    const std::string bytes = float_wav(samples, claimed);
    std::string_view rest = bytes;
    StreamDecoder decoder(trickle(rest), std::nullopt);
    Samples decoded;
    for (Samples block = decoder.read(); !block.empty(); block = decoder.read()) {
      decoded.insert(decoded.end(), block.begin(), block.end());
      ASSERT_LT(bytes.size() - rest.size(), decoded.size() * sizeof(float) + 4096) << claimed;
    }
    EXPECT_EQ(decoded, samples) << claimed;
    EXPECT_EQ(decoder.damaged_packets(), 0);
  }
}

TEST(StreamDecoder, AveragesChannelsAndTakesAnEndInsideASample) {
  const std::string bytes = float_wav({0.5F, 0.25F, -1, 0, 1}, 0xFFFFFFFF, /*channels=*/2);
  std::string_view rest = bytes;
  StreamDecoder decoder(trickle(rest), std::nullopt);
  EXPECT_EQ(decoder.read(), (Samples{0.375F, -0.5F}));
  EXPECT_EQ(decoder.read(), Samples());
  EXPECT_EQ(decoder.damaged_packets(), 0);
}

TEST(StreamDecoder, RefusesSamplesWithNoHeaderSoon) {
  const std::string bytes(kMiB, '\0');
  std::string_view rest = bytes;
  EXPECT_ERROR(StreamDecoder(trickle(rest), std::nullopt), "not audio in a known format");
  EXPECT_LT(bytes.size() - rest.size(), 70 * kKiB);
}

}  // namespace
}  // namespace quire::audio
