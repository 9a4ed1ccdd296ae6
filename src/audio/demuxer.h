#pragma once

#include <exception>
#include <optional>

#include "audio/ffmpeg.h"
#include "audio/recording.h"
#include "base/error.h"

namespace quire::audio {

// The packets of a recording's sound track. It opens nothing but the bytes that it is given.
class Demuxer {
 public:
  // The bytes are not a known container, or its header is damaged.
  struct Unreadable : Error {
    explicit Unreadable(const std::string& cause) : Error(Fault::invalid, cause) {}
  };

  explicit Demuxer(Recording recording);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  // Null at the end. The packet lasts until the next call.
  const AVPacket* next();
  // Null if there is none. Some containers show their tracks only with the first packet.
  const AVStream* track() const { return track_; }
  std::optional<double> claimed_seconds() const;
  // The seconds of silence that keep this frame on a video's clock. Call it once for each frame, in order.
  double gap_before(const AVFrame& frame);

 private:
  static int read_bytes(void* self, std::uint8_t* out, int count);
  static std::int64_t seek(void* self, std::int64_t offset, int whence);

  void open();
  void choose_track();
  void note_start(const AVPacket& packet);
  void rethrow_read_failure() const;

  Recording recording_;
  Bytes position_ = 0;
  std::exception_ptr read_failure_;  // an exception must not cross FFmpeg's frames
  ffmpeg::Owned<AVIOContext> io_;
  ffmpeg::Owned<AVFormatContext> input_;
  ffmpeg::Owned<AVPacket> packet_;
  AVStream* track_ = nullptr;
  bool timed_ = false;         // its timestamps say when each frame is played
  bool sounded_ = false;       // the track has given a packet
  std::optional<double> due_;  // the time at which the next frame would follow without a gap
};

}  // namespace quire::audio
