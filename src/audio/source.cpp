#include "audio/source.h"

#include <algorithm>
#include <limits>

#include "audio/demuxer.h"
#include "audio/links.h"
#include "audio/mixer.h"
#include "base/error.h"

namespace quire::audio {
namespace {

class DecodingSource : public Source {
 public:
  DecodingSource(Recording recording, int rate) : recording_(std::move(recording)), rate_(rate), mixer_(rate) {}

  void read(std::size_t count, Samples& out) override {
    const std::size_t before = out.size();
    out.insert(out.end(), surplus_.begin(), surplus_.end());
    while (out.size() - before < count && !ended_) advance(count - (out.size() - before), out);
    const std::size_t end = before + std::min(count, out.size() - before);
    surplus_.assign(out.begin() + static_cast<std::ptrdiff_t>(end), out.end());
    out.resize(end);
  }

  std::optional<double> claimed_seconds() const override {
    return demuxer_ ? demuxer_->claimed_seconds() : std::nullopt;
  }

 private:
  void advance(std::size_t wanted, Samples& out) {
    if (gap_ > 0) {
      const std::size_t count = std::min(gap_, wanted);
      out.resize(out.size() + count);
      gap_ -= count;
    } else if (frame_->nb_samples > 0) {
      heard_ = true;
      mixer_.push(*frame_, out);
      av_frame_unref(frame_.get());
    } else if (codec_ && avcodec_receive_frame(codec_.get(), frame_.get()) >= 0) {
      gap_ = static_cast<std::size_t>(demuxer_->gap_before(*frame_) * rate_);
      if (gap_ > 0) mixer_.flush(out);
    } else if (in_link_) {
      send_packet();
    } else if (links_ == 0 || link_end_ < recording_.size) {
      open_link();
    } else {
      finish(out);
    }
  }

  void open_link() {
    if (++links_ > kMostLinks) reject("the recording is joined from more than {} files", kMostLinks);
    Link link = link_at(recording_, link_end_);
    link_end_ = link.end;
    codec_.reset();
    demuxer_.reset();
    try {
      demuxer_ = std::make_unique<Demuxer>(std::move(link.file));
      in_link_ = true;
    } catch (const Demuxer::Unreadable&) {
      if (!heard_ && link_end_ == recording_.size) throw;
    }
  }

  // A damaged packet is skipped. A null one drains the decoder.
  void send_packet() {
    const AVPacket* packet = demuxer_->next();
    in_link_ = packet != nullptr;
    if (in_link_ && packet->size == 0) return;  // the decoder would take it for the end
    if (in_link_ && !codec_) open_codec(*demuxer_->track());
    if (codec_) avcodec_send_packet(codec_.get(), packet);
  }

  void finish(Samples& out) {
    ended_ = true;
    mixer_.flush(out);
    if (heard_) return;
    if (demuxer_->track() == nullptr) reject("the file has no audio track");
    if (!codec_) reject("the file has a header but no audio frames");
    reject("none of the file's {} audio frames could be decoded", avcodec_get_name(codec_->codec_id));
  }

  void open_codec(const AVStream& track) {
    const char* name = avcodec_get_name(track.codecpar->codec_id);
    const AVCodec* decoder = avcodec_find_decoder(track.codecpar->codec_id);
    if (decoder == nullptr) reject("the file's audio codec ({}) is not supported", name);
    codec_ = ffmpeg::own(avcodec_alloc_context3(decoder));
    int status = avcodec_parameters_to_context(codec_.get(), track.codecpar);
    codec_->pkt_timebase = track.time_base;
    codec_->thread_count = 1;
    if (status >= 0) status = avcodec_open2(codec_.get(), decoder, nullptr);
    if (status < 0) reject("cannot decode the file's {} audio: {}", name, ffmpeg::describe(status));
  }

  Recording recording_;
  int rate_;
  int links_ = 0;  // opened so far
  Bytes link_end_ = 0;
  bool in_link_ = false;
  std::unique_ptr<Demuxer> demuxer_;
  ffmpeg::Owned<AVCodecContext> codec_;
  ffmpeg::Owned<AVFrame> frame_ = ffmpeg::own(av_frame_alloc());
  std::size_t gap_ = 0;  // samples of silence that are owed before frame_
  Mixer mixer_;
  Samples surplus_;  // decoded beyond the last read
  bool heard_ = false;
  bool ended_ = false;
};

class MemorySource : public Source {
 public:
  explicit MemorySource(Samples samples) : samples_(std::move(samples)), unread_(samples_) {}

  void read(std::size_t count, Samples& out) override {
    const auto taken = unread_.first(std::min(count, unread_.size()));
    out.insert(out.end(), taken.begin(), taken.end());
    unread_ = unread_.subspan(taken.size());
  }

  std::optional<double> claimed_seconds() const override { return seconds_of(samples_.size()); }

 private:
  Samples samples_;
  std::span<const float> unread_;
};

}  // namespace

std::unique_ptr<Source> decoding_source(Recording recording, int rate) {
  return std::make_unique<DecodingSource>(std::move(recording), rate);
}

std::unique_ptr<Source> memory_source(Samples samples_at_speech_rate) {
  return std::make_unique<MemorySource>(std::move(samples_at_speech_rate));
}

Samples decode(Recording recording, int rate) {
  Samples samples;
  DecodingSource(std::move(recording), rate).read(std::numeric_limits<std::size_t>::max(), samples);
  return samples;
}

}  // namespace quire::audio
