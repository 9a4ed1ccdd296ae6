#include "audio/codec/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "audio/codec/demuxer.h"
#include "audio/codec/frame_converter.h"
#include "audio/codec/links.h"
#include "audio/codec/track_clock.h"
#include "base/error.h"

namespace quire::audio {
namespace {

// STREAMINFO has the bits of a sample, less one, in five bits across two of its bytes.
bool is_32_bit_flac(const AVCodecParameters& codec) {
  return codec.codec_id == AV_CODEC_ID_FLAC && codec.extradata_size > 13 && (codec.extradata[12] & 1) == 1 &&
         codec.extradata[13] >> 4 == 15;
}

}  // namespace

class AudioDecoder::Reader {
 public:
  explicit Reader(Track track) : track_(std::move(track)), converter_(kAsrRate) {}

  Planes read(std::size_t count) {
    while (ready_samples() < count && !ended_ && !waits_for_other_channels()) advance(count - ready_samples());
    const auto taken = static_cast<std::ptrdiff_t>(std::min(count, ready_samples()));
    Planes planes;
    if (taken == 0) return planes;
    for (Samples& channel : ready_) {
      planes.emplace_back(channel.begin(), channel.begin() + taken);
      channel.erase(channel.begin(), channel.begin() + taken);
    }
    given_ += taken;
    return planes;
  }

  std::optional<double> claimed_seconds() const { return demuxer_ ? demuxer_->claimed_seconds() : std::nullopt; }
  const Warnings& warnings() const { return warnings_; }

 private:
  std::size_t ready_samples() const { return ready_.empty() ? 0 : ready_.front().size(); }
  double seconds() const { return static_cast<double>(given_ + ready_samples() + silence_) / kAsrRate; }
  bool changes_channels() const {
    return frame_->nb_samples > 0 && frame_->ch_layout.nb_channels != std::ssize(ready_);
  }
  bool waits_for_other_channels() const { return changes_channels() && silence_ == 0 && ready_samples() > 0; }

  void advance(std::size_t wanted) {
    if (silence_ > 0) {
      const std::size_t count = std::min(silence_, wanted);
      if (ready_.empty()) ready_.resize(std::clamp(frame_->ch_layout.nb_channels, 1, 2));
      for (Samples& channel : ready_) channel.resize(channel.size() + count);
      silence_ -= count;
    } else if (frame_->nb_samples > 0) {
      heard_ = true;
      converter_.push(*frame_, ready_);
      av_frame_unref(frame_.get());
    } else if (clock_) {
      decode_frame(*clock_);
    } else if (links_ == 0 || link_end_ < track_.recording.size) {
      open_link();
    } else {
      finish();
    }
  }

  void add_gap(TrackClock::Gap gap) {
    if (gap.seconds > 0) converter_.flush(ready_);
    if (gap.is_damage) warnings_.note_loss(seconds(), seconds() + gap.seconds);
    silence_ += std::llround(gap.seconds * kAsrRate);
  }

  void decode_frame(TrackClock& clock) {
    const int status = codec_ ? avcodec_receive_frame(codec_.get(), frame_.get()) : AVERROR(EAGAIN);
    if (status >= 0) {
      if (changes_channels()) converter_.flush(ready_);
      return add_gap(clock.gap_before(*frame_));
    }
    if (drained_) return close_link(clock);
    if (status != AVERROR(EAGAIN)) clock.count_failure();
    const AVPacket* packet = demuxer_->next();
    drained_ = packet == nullptr;
    if (packet != nullptr && packet->size == 0) return;  // the decoder would take it for the end
    if (packet != nullptr) clock.count_packet(*packet);
    if (packet != nullptr && !codec_) start_track();
    // A null packet drains the decoder.
    if (codec_ && avcodec_send_packet(codec_.get(), packet) < 0 && packet != nullptr) clock.count_failure();
  }

  void start_track() {
    codec_ = demuxer_->open_codec();
    const std::vector<const AVStream*> tracks = demuxer_->audio_tracks();
    if (tracks.size() == 1 || track_.number) return;
    warnings_.note(
        fmt::format("the file has {} audio tracks, 0 to {}, and only track {} was heard: choose another with "
                    "audio_track (--audio-track)",
                    tracks.size(), tracks.size() - 1, std::ranges::find(tracks, demuxer_->track()) - tracks.begin()));
  }

  void open_link() {
    ++links_;
    if (links_ > kMostLinks) reject("the recording is joined from more than {} files", kMostLinks);
    Link link = link_at(track_.recording, link_end_);
    link_end_ = link.end;
    cut_short_ = link.cut_short;
    const Bytes size = link.file.size;
    if (size == 0 && heard_) return;  // it was only a tag
    codec_.reset();
    demuxer_.reset();
    try {
      demuxer_ = std::make_unique<Demuxer>(std::move(link.file), track_.number);
      clock_.emplace(*demuxer_);
      drained_ = false;
    } catch (const Demuxer::Unreadable&) {
      if (!heard_ && link_end_ == track_.recording.size) throw;
      note_unread(size);
    }
  }

  void close_link(const TrackClock& clock) {
    converter_.flush(ready_);
    if (heard_ && clock.failed_seconds() > 0) add_gap({clock.failed_seconds(), /*is_damage=*/true});
    if (!codec_) {
      note_unread(demuxer_->file().size);
    } else if (const double missing = clock.missing_seconds(); missing > 0) {
      warnings_.note_damage(fmt::format("the audio is cut short at {:.2f} s: by its header it goes on to {:.2f} s",
                                        seconds(), seconds() + missing));
    } else if (cut_short_) {
      warnings_.note_damage(
          fmt::format("the audio is cut short at {:.2f} s: the end of the file is missing", seconds()));
    } else if (clock.failed_seconds() == 0 && clock.unread_bytes() > 0) {
      note_unread(clock.unread_bytes());
    }
    clock_.reset();
  }

  void note_unread(Bytes bytes) {
    warnings_.note_damage(
        fmt::format("at {:.2f} s, {} of the file could not be decoded as audio", seconds(), format_bytes(bytes)));
  }

  void finish() {
    ended_ = true;
    if (heard_) return;
    const std::size_t tracks = demuxer_->audio_tracks().size();
    if (tracks == 0) reject("the file has no audio track");
    if (demuxer_->track() == nullptr) {
      throw Error(Fault::invalid,
                  fmt::format("there is no audio track {}: they count from 0, and the file has {}",
                              track_.number.value_or(0), tracks),
                  "audio_track");
    }
    if (LIBAVCODEC_VERSION_MAJOR < 60 && is_32_bit_flac(*demuxer_->track()->codecpar)) {
      reject("32-bit FLAC needs FFmpeg 6, and this build has {}: save it with 24 bits, or as WAV", av_version_info());
    }
    if (!codec_) reject("the file has a header but no audio frames");
    reject("none of the file's {} audio frames could be decoded", avcodec_get_name(codec_->codec_id));
  }

  Track track_;
  int links_ = 0;  // opened so far
  Bytes link_end_ = 0;
  bool cut_short_ = false;
  std::unique_ptr<Demuxer> demuxer_;
  std::optional<TrackClock> clock_;  // while a link is being read
  bool drained_ = false;             // the link has no more packets
  ffmpeg::Owned<AVCodecContext> codec_;
  ffmpeg::Owned<AVFrame> frame_ = ffmpeg::own(av_frame_alloc());
  std::size_t silence_ = 0;  // samples that are owed before frame_
  FrameConverter converter_;
  Planes ready_;
  std::uint64_t given_ = 0;  // samples of each channel
  Warnings warnings_;
  bool heard_ = false;
  bool ended_ = false;
};

AudioDecoder::AudioDecoder(Track track) : reader_(std::make_unique<Reader>(std::move(track))) {}
AudioDecoder::AudioDecoder(AudioDecoder&&) noexcept = default;
AudioDecoder::~AudioDecoder() = default;

Planes AudioDecoder::read(std::size_t count) { return reader_->read(count); }

std::optional<double> AudioDecoder::claimed_seconds() const { return reader_->claimed_seconds(); }

const Warnings& AudioDecoder::warnings() const { return reader_->warnings(); }

}  // namespace quire::audio
