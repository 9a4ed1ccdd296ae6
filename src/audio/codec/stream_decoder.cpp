#include "audio/codec/stream_decoder.h"

#include "audio/codec/demuxer.h"
#include "audio/codec/frame_converter.h"
#include "base/error.h"

namespace quire::audio {
namespace {

Samples mean_of_channels(const Planes& planes) {
  Samples mean(planes.empty() ? 0 : planes.front().size());
  for (const Samples& channel : planes) {
    for (std::size_t at = 0; at < mean.size(); ++at) mean[at] += channel[at] / static_cast<float>(planes.size());
  }
  return mean;
}

}  // namespace

class StreamDecoder::Reader {
 public:
  Reader(ByteStream bytes, std::optional<int> track) : demuxer_(std::move(bytes), track) {}

  Samples read() {
    Samples samples;
    while (samples.empty() && !ended_) samples = decode_frame();
    return samples;
  }

  int damaged_packets = 0;

 private:
  Samples decode_frame() {
    const int status = codec_ ? avcodec_receive_frame(codec_.get(), frame_.get()) : AVERROR(EAGAIN);
    if (status >= 0) return convert_frame();
    if (drained_) {
      ended_ = true;
      return flush();
    }
    if (status != AVERROR(EAGAIN)) count_failure();
    send_packet();
    return {};
  }

  void send_packet() {
    const AVPacket* packet = demuxer_.next();
    drained_ = packet == nullptr;
    if (demuxer_.track() == nullptr) reject("the stream has no such audio track");
    if (packet != nullptr && packet->size == 0) return;  // the decoder would take it for the end
    if (!codec_) codec_ = demuxer_.open_codec();
    is_at_end_ = drained_ || (packet->flags & AV_PKT_FLAG_CORRUPT) != 0;
    // A null packet drains the decoder.
    if (avcodec_send_packet(codec_.get(), packet) < 0) count_failure();
  }

  // The last packet is cut short whenever the writer is interrupted, and that is no damage.
  void count_failure() { damaged_packets += is_at_end_ ? 0 : 1; }

  Samples convert_frame() {
    Samples samples = frame_->ch_layout.nb_channels == channels_ ? Samples() : flush();
    channels_ = frame_->ch_layout.nb_channels;
    Planes planes(channels_);
    converter_.push(*frame_, planes);
    const Samples mean = mean_of_channels(planes);
    samples.insert(samples.end(), mean.begin(), mean.end());
    return samples;
  }

  Samples flush() {
    Planes planes(channels_);
    converter_.flush(planes);
    return mean_of_channels(planes);
  }

  Demuxer demuxer_;
  ffmpeg::Owned<AVCodecContext> codec_;
  ffmpeg::Owned<AVFrame> frame_ = ffmpeg::own(av_frame_alloc());
  FrameConverter converter_{kAsrRate};
  int channels_ = 0;
  bool drained_ = false;    // the stream has no more packets
  bool is_at_end_ = false;  // or the latest was cut short
  bool ended_ = false;
};

StreamDecoder::StreamDecoder(ByteStream bytes, std::optional<int> track)
    : reader_(std::make_unique<Reader>(std::move(bytes), track)) {}
StreamDecoder::~StreamDecoder() = default;

Samples StreamDecoder::read() { return reader_->read(); }

int StreamDecoder::damaged_packets() const { return reader_->damaged_packets; }

}  // namespace quire::audio
