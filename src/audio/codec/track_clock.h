#pragma once

#include <optional>

#include "audio/codec/demuxer.h"

namespace quire::audio {

// Keeps a track's decoded sound at its true time, by telling how much is missing before each frame and after the last.
class TrackClock {
 public:
  struct Gap {
    double seconds = 0;
    bool is_damage = false;  // otherwise the track was made with it, as when sound starts after the picture
  };

  explicit TrackClock(const Demuxer& demuxer) : demuxer_(demuxer) {}

  // Call these for each packet, each refusal of the decoder, and each frame, in order.
  void count_packet(const AVPacket& packet);
  void count_failure() { pending_.failed = true; }
  Gap gap_before(const AVFrame& frame);

  // The rest are for when the track has ended.
  // The sound in the packets after the last frame, none of which could be decoded.
  double failed_seconds() const;
  // The bytes after the last frame, if they are too many to be padding, and no tag.
  Bytes unread_bytes() const;
  // How much longer the track is by a header that counts its frames.
  double missing_seconds() const;

 private:
  double seconds_in(std::int64_t ticks) const;
  std::optional<Gap> gap_by_timestamp(const AVFrame& frame);
  Gap gap_by_bytes(double frame_seconds, Bytes frame_bytes) const;

  const Demuxer& demuxer_;
  std::optional<double> due_;  // the timestamp at which the next frame would follow without a gap
  double seconds_ = 0;         // so far, with the gaps
  double sound_seconds_ = 0;   // of the frames that came without a gap
  Bytes sound_bytes_ = 0;      // of their packets
  Bytes frame_position_ = 0;   // in the file, of the last frame
  Bytes frame_bytes_ = 0;      // of its samples
  Bytes read_position_ = 0;    // the demuxer's, at the last frame

  // Since the last frame.
  struct Pending {
    Bytes bytes = 0;
    Bytes last_position = 0;
    double seconds = 0;
    double last_seconds = 0;
    bool failed = false;
  } pending_;
};

}  // namespace quire::audio
