#pragma once

#include <memory>
#include <optional>

#include "audio/codec/recording.h"
#include "audio/samples.h"
#include "audio/warnings.h"

namespace quire::audio {

inline constexpr int kLastTrack = 999;  // FFmpeg opens no more

// One of a recording's audio tracks.
struct Track {
  Recording recording;
  std::optional<int> number;  // counted from 0; none means the default one, or else the first
};

// A track's channels at kAsrRate, read once. What is damaged is silence, so that later times stay true.
class AudioDecoder {
 public:
  // Does no work before the first read().
  explicit AudioDecoder(Track track);
  AudioDecoder(AudioDecoder&&) noexcept;
  ~AudioDecoder();

  // `count` samples of each channel. There are fewer at the end and before the number of channels changes, and no
  // channels after the end. Throws `invalid`, with the cause, when the track holds no audio.
  Planes read(std::size_t count);
  // What the container claims, once read() has been called. Good for a progress bar and nothing else.
  std::optional<double> claimed_seconds() const;
  const Warnings& warnings() const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace quire::audio
