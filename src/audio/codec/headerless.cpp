#include "audio/codec/headerless.h"

#include <algorithm>

namespace quire::audio {
namespace {

// ITU-T G.711: a sign, a 3-bit segment and a 4-bit step.
std::int16_t expand_mulaw(std::uint8_t byte) {
  const int code = ~byte & 0xFF;
  const int magnitude = ((((code & 15) << 3) + 132) << (code >> 4 & 7)) - 132;
  return static_cast<std::int16_t>((code & 128) != 0 ? -magnitude : magnitude);
}

std::int16_t expand_alaw(std::uint8_t byte) {
  const int code = byte ^ 0x55;
  const int segment = code >> 4 & 7;
  const int step = ((code & 15) << 4) + 8;
  const int magnitude = segment == 0 ? step : (step + 256) << (segment - 1);
  return static_cast<std::int16_t>((code & 128) != 0 ? magnitude : -magnitude);
}

}  // namespace

std::vector<std::int16_t> decode_headerless(std::string_view bytes, Encoding encoding) {
  std::vector<std::int16_t> samples(encoding == Encoding::pcm ? bytes.size() / 2 : bytes.size());
  if (encoding == Encoding::pcm) {
    std::copy_n(bytes.data(), samples.size() * 2, reinterpret_cast<char*>(samples.data()));
  } else {
    std::ranges::transform(bytes, samples.begin(), encoding == Encoding::mulaw ? expand_mulaw : expand_alaw);
  }
  return samples;
}

}  // namespace quire::audio
