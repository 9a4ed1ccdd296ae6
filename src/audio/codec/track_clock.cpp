#include "audio/codec/track_clock.h"

#include <algorithm>

#include "audio/codec/signatures.h"

namespace quire::audio {
namespace {

// Containers whose timestamps say when each frame is played, and may leave gaps on purpose.
constexpr const char* kTimedFormats = "mov,matroska,flv,mpegts";
// Those whose timestamps count samples, so that any gap is a loss.
constexpr const char* kCountedFormats = "flac,ogg";
// Bare frames, without timestamps: only their bytes tell how much is lost.
constexpr const char* kBareFormats = "mp3,aac,ac3,eac3";
// Those whose header states the length of the sound itself.
constexpr const char* kMeasuredFormats = "flac,mov,mp3,wv";

// In seconds. Less is a timestamp's jitter. More is a clock that was set anew, as a broadcast's often is.
constexpr double kShortestTrackGap = 0.2;
constexpr double kLongestTrackGap = 3600;
constexpr double kLongestBroadcastGap = 60;
// Between a picture's packets, a pause that the sound's encoder left out skips bytes too.
constexpr double kLongestOmittedPause = 1;

constexpr Bytes kReadAhead = kKiB;  // of FFmpeg's parsers
constexpr Bytes kMostPadding = 4 * kKiB;

// STREAMINFO opens with the least and the most samples in a frame. Early encoders numbered frames of varying length in
// a way that FFmpeg turns into wrong timestamps.
bool has_varying_blocks(const AVCodecParameters& flac) {
  return flac.extradata_size >= 4 && !std::equal(flac.extradata, flac.extradata + 2, flac.extradata + 2);
}

}  // namespace

double TrackClock::seconds_in(std::int64_t ticks) const {
  return static_cast<double>(ticks) * av_q2d(demuxer_.track()->time_base);
}

void TrackClock::count_packet(const AVPacket& packet) {
  pending_.bytes += packet.size;
  pending_.last_position = std::max<std::int64_t>(packet.pos, 0);
  pending_.last_seconds = std::clamp(seconds_in(packet.duration), 0.0, kLongestBroadcastGap);
  pending_.seconds += pending_.last_seconds;
}

std::optional<TrackClock::Gap> TrackClock::gap_by_timestamp(const AVFrame& frame) {
  // Without its header, a FLAC stream's timestamps have no unit.
  const bool counted = demuxer_.is_one_of(kCountedFormats) && demuxer_.track()->time_base.den == frame.sample_rate;
  if (demuxer_.is_one_of("flac") && has_varying_blocks(*demuxer_.track()->codecpar) && !pending_.failed)
    return std::nullopt;
  if (!counted && !demuxer_.is_one_of(kTimedFormats)) return std::nullopt;
  if (!due_) due_ = demuxer_.start_seconds();
  if (!due_ || frame.best_effort_timestamp == AV_NOPTS_VALUE) return std::nullopt;
  const double late = seconds_in(frame.best_effort_timestamp) - *due_;
  const bool is_exact = pending_.failed || demuxer_.is_one_of("flac");
  if (late <= (is_exact ? 0.001 : kShortestTrackGap)) return Gap{0, pending_.failed};
  if (late > (demuxer_.is_one_of("mpegts") ? kLongestBroadcastGap : kLongestTrackGap)) {
    *due_ += late;
    return Gap{0, pending_.failed || counted};
  }
  // FFmpeg passes over FLAC's very shortest frames, which are silence.
  if (!pending_.failed && late < pending_.seconds) return Gap{late, false};
  const auto skipped = static_cast<double>(demuxer_.position() - std::min(read_position_, demuxer_.position()));
  const bool had_bytes = sound_seconds_ > 0 && skipped * sound_seconds_ > late * static_cast<double>(sound_bytes_) / 2;
  return Gap{late, pending_.failed || counted || (had_bytes && late > kLongestOmittedPause)};
}

TrackClock::Gap TrackClock::gap_by_bytes(double frame_seconds, Bytes frame_bytes) const {
  if (sound_bytes_ == 0 || sound_seconds_ == 0) return {};
  const Bytes read = demuxer_.position() - std::min(read_position_ + kReadAhead, demuxer_.position());
  const auto bytes = static_cast<double>(std::max(pending_.bytes, read));
  const double bytes_per_second = static_cast<double>(sound_bytes_) / sound_seconds_;
  // A frame may be far larger than the usual one, but it is still compressed.
  const auto most_excess = static_cast<double>(std::min(std::max(frame_bytes, frame_bytes_) / 2, 2 * kMostPadding));
  if (!pending_.failed && bytes < 2 * frame_seconds * bytes_per_second + most_excess) return {};
  const double seconds = bytes / bytes_per_second - frame_seconds;
  return {std::clamp(seconds, 0.0, kLongestTrackGap), true};
}

TrackClock::Gap TrackClock::gap_before(const AVFrame& frame) {
  if (frame.sample_rate <= 0) return {};
  const double frame_seconds = static_cast<double>(frame.nb_samples) / frame.sample_rate;
  const int sample_bytes = av_get_bytes_per_sample(static_cast<AVSampleFormat>(frame.format));
  const Bytes frame_bytes = Bytes{1} * frame.nb_samples * frame.ch_layout.nb_channels * sample_bytes;
  const Gap by_packets{pending_.failed ? pending_.seconds - pending_.last_seconds : 0, pending_.failed};
  Gap gap = demuxer_.is_one_of(kBareFormats) ? gap_by_bytes(frame_seconds, frame_bytes)
                                             : gap_by_timestamp(frame).value_or(by_packets);
  // A stream that was joined midway opens with a piece of a frame.
  if (seconds_ == 0 && gap.seconds <= kShortestTrackGap) gap.is_damage = false;
  if (due_) *due_ += gap.seconds + frame_seconds;
  seconds_ += gap.seconds + frame_seconds;
  if (!gap.is_damage) {
    sound_seconds_ += frame_seconds;
    sound_bytes_ += pending_.bytes;
  }
  frame_bytes_ = frame_bytes;
  frame_position_ = pending_.last_position;
  read_position_ = demuxer_.position();
  pending_ = {.last_position = frame_position_};
  return gap;
}

double TrackClock::failed_seconds() const {
  return pending_.failed && pending_.seconds > kShortestTrackGap ? pending_.seconds : 0;
}

Bytes TrackClock::unread_bytes() const {
  if (!demuxer_.is_one_of(kBareFormats) && !demuxer_.is_one_of("flac")) return 0;
  const Recording& file = demuxer_.file();
  const Bytes start = demuxer_.is_one_of("aac") ? read_position_ : frame_position_;
  const Bytes rest = file.size - std::min(start, file.size);
  return rest > frame_bytes_ + kMostPadding && !ends_with_tag(file) ? rest : 0;
}

double TrackClock::missing_seconds() const {
  if (!demuxer_.is_one_of(kMeasuredFormats)) return 0;
  const double missing = demuxer_.claimed_seconds().value_or(0) - seconds_ - pending_.seconds;
  return missing > kShortestTrackGap ? missing : 0;
}

}  // namespace quire::audio
