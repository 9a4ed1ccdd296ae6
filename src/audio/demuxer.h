#pragma once

#include <exception>
#include <optional>

#include "audio/ffmpeg.h"
#include "audio/source.h"

namespace quire::audio {

// The packets of a recording's sound track. It opens nothing but the bytes that it is given.
class Demuxer {
 public:
  // Throws `invalid` when the bytes are not a known container.
  explicit Demuxer(Recording recording);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  // Null at the end. The packet lasts until the next call.
  const AVPacket* next();
  // Null if there is none. Some containers show their tracks only with the first packet.
  const AVStream* track() const { return track_; }
  std::optional<double> claimed_seconds() const;

 private:
  static int read_bytes(void* self, std::uint8_t* out, int count);
  static std::int64_t seek(void* self, std::int64_t offset, int whence);

  void open();
  void choose_track();
  void distrust_wav_length();
  void rethrow_read_failure() const;

  Recording recording_;
  Bytes position_ = 0;
  std::exception_ptr read_failure_;  // an exception must not cross FFmpeg's frames
  ffmpeg::Owned<AVIOContext> io_;
  ffmpeg::Owned<AVFormatContext> input_;
  ffmpeg::Owned<AVPacket> packet_;
  AVStream* track_ = nullptr;
};

}  // namespace quire::audio
