#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "audio/clip.h"

namespace quire::audio {

// `pcm` (16-bit, little-endian), `mulaw` and `alaw` have no header.
enum class Encoding { mp3, opus, aac, flac, wav, pcm, mulaw, alaw };

std::string_view media_type(Encoding encoding);

class Muxer;

// Encodes a stream whose length is not known yet, so WAV and FLAC headers state none.
class AudioEncoder {
 public:
  AudioEncoder(Encoding encoding, int rate);
  ~AudioEncoder();

  // Each returns the bytes that have become ready. A clip at another rate is resampled.
  std::string write(const Clip& clip);
  std::string finish();

 private:
  std::unique_ptr<Muxer> muxer_;
};

// A whole file, with its true length in the header.
std::string encode(const Clip& clip, Encoding encoding, int rate);

}  // namespace quire::audio
