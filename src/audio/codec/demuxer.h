#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "audio/codec/ffmpeg.h"
#include "audio/codec/recording.h"
#include "audio/codec/stream_decoder.h"
#include "base/error.h"

namespace quire::audio {

// The packets of a recording's sound track. It opens nothing but the bytes that it is given.
class Demuxer {
 public:
  // The bytes are not a known container, or its header is damaged.
  struct Unreadable : Error {
    explicit Unreadable(const std::string& cause) : Error(Fault::invalid, cause) {}
  };

  // `track` counts the audio tracks from 0. None means the default one, or else the first.
  explicit Demuxer(Recording recording, std::optional<int> track = std::nullopt);
  // It never seeks, and waits for no more bytes than it needs. file() is then empty.
  Demuxer(ByteStream stream, std::optional<int> track);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  // Null at the end. The packet lasts until the next call.
  const AVPacket* next();
  // Null if there is none. Some containers show their tracks only with the first packet.
  const AVStream* track() const { return track_; }
  // A decoder for track().
  ffmpeg::Owned<AVCodecContext> open_codec() const;
  std::optional<double> claimed_seconds() const;
  std::vector<const AVStream*> audio_tracks() const;
  // Whether the container is one of these, which are FFmpeg's names with commas between them.
  bool is_one_of(const char* formats) const;
  // The time at which the earliest track starts, once a packet has come.
  std::optional<double> start_seconds() const { return start_; }
  // How far it has read.
  Bytes position() const { return avio_tell(io_.get()); }
  const Recording& file() const { return recording_; }

 private:
  static int read_bytes(void* self, std::uint8_t* out, int count);
  static std::int64_t seek(void* self, std::int64_t offset, int whence);

  Bytes read_recording(std::uint8_t* out, Bytes most);
  Bytes read_stream(std::uint8_t* out, Bytes most);
  void open();
  void open_container();
  void choose_track();
  void mend(AVPacket& packet);
  void note_start(const AVPacket& packet);
  void rethrow_read_failure() const;

  Recording recording_;
  ByteStream stream_;  // in its place
  std::string stream_head_;
  bool withholds_stream_ = false;
  std::optional<int> wanted_track_;
  Bytes position_ = 0;
  std::exception_ptr read_failure_;  // an exception must not cross FFmpeg's frames
  ffmpeg::Owned<AVIOContext> io_;
  ffmpeg::Owned<AVFormatContext> input_;
  ffmpeg::Owned<AVPacket> packet_;
  const AVStream* track_ = nullptr;
  bool sounded_ = false;  // the track has given a packet
  std::optional<double> start_;
  std::int64_t last_block_ = -1;  // the position of the last packet
};

}  // namespace quire::audio
