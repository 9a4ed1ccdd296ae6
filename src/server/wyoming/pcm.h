#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "audio/dsp/resampler.h"
#include "server/body/fields.h"

namespace quire::server::wyoming {

// Interleaved little-endian integers. As in a WAV file, those of one byte are unsigned and the others signed.
struct PcmFormat {
  int rate = 0;   // Hz
  int width = 0;  // bytes in a sample
  int channels = 0;

  bool operator==(const PcmFormat&) const = default;
};

// What an audio event leaves out is as in `known`, and is refused if that is 0.
PcmFormat read_pcm_format(const Fields& event, const PcmFormat& known);

// Turns PCM, cut at any byte, into the mean of its channels at the rate that speech models hear.
class PcmConverter {
 public:
  explicit PcmConverter(const PcmFormat& format) : format_(format), resampler_(format.rate, audio::kAsrRate) {}

  // The most that a converter takes, which is nearly all the resampler's filter.
  static Bytes bytes_for(const PcmFormat& format);

  std::vector<std::int16_t> convert(std::string_view bytes);
  // What the resampler still holds. Throws `invalid` if the bytes ended within a sample.
  std::vector<std::int16_t> finish();

 private:
  float sample_at(std::size_t offset) const;

  const PcmFormat format_;
  audio::Resampler resampler_;
  std::string bytes_;  // between calls, less than one sample of each channel
};

}  // namespace quire::server::wyoming
