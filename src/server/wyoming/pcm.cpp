#include "server/wyoming/pcm.h"

#include "audio/clip.h"
#include "base/arithmetic.h"
#include "server/wyoming/limits.h"

namespace quire::server::wyoming {

PcmFormat read_pcm_format(const Fields& event, const PcmFormat& known) {
  const auto read = [&](std::string_view name, int least, int most, int otherwise) {
    const auto value = static_cast<int>(event.integer(name, least, most).value_or(otherwise));
    if (value == 0) event.refuse(name, "is required");
    return value;
  };
  return {.rate = read("rate", kLeastRate, kMostRate, known.rate),
          .width = read("width", 1, kMostWidth, known.width),
          .channels = read("channels", 1, kMostChannels, known.channels)};
}

// libswresample keeps up to 1,024 phases, of about 33 taps for each input sample that makes one output.
Bytes PcmConverter::bytes_for(const PcmFormat& format) {
  constexpr Bytes kPhases = 1024;
  constexpr Bytes kTaps = 40;
  if (format.rate == audio::kAsrRate) return 0;
  return kPhases * kTaps * sizeof(float) * divide_up(format.rate, audio::kAsrRate);
}

std::vector<std::int16_t> PcmConverter::convert(std::string_view bytes) {
  bytes_ += bytes;
  audio::Samples mono(bytes_.size() / (format_.width * format_.channels));
  std::size_t offset = 0;
  for (float& mean : mono) {
    for (int channel = 0; channel < format_.channels; ++channel) {
      mean += sample_at(offset);
      offset += format_.width;
    }
    mean /= static_cast<float>(format_.channels);
  }
  bytes_.erase(0, offset);
  audio::Samples resampled;
  resampler_.push(mono, resampled);
  return audio::to_clip(resampled, audio::kAsrRate).samples;
}

std::vector<std::int16_t> PcmConverter::finish() {
  if (!bytes_.empty()) {
    reject("the audio ends within a sample: its length is not a multiple of 'width' {} times 'channels' {}",
           format_.width, format_.channels);
  }
  audio::Samples rest;
  resampler_.flush(rest);
  return audio::to_clip(rest, audio::kAsrRate).samples;
}

float PcmConverter::sample_at(std::size_t offset) const {
  // The sample becomes the high bytes of a 32-bit one.
  std::uint32_t bits = 0;
  for (int at = 0; at < format_.width; ++at) {
    bits = bits >> 8 | std::uint32_t{static_cast<std::uint8_t>(bytes_[offset + at])} << 24;
  }
  if (format_.width == 1) bits ^= 1U << 31;
  return static_cast<float>(static_cast<std::int32_t>(bits)) / 0x1p31F;
}

}  // namespace quire::server::wyoming
