#include "audio/codec/encoder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "audio/codec/ffmpeg.h"
#include "base/error.h"

namespace quire::audio {
namespace {

struct EncodingRecipe {
  const char* muxer;
  const char* codec;
  AVSampleFormat sample_format;
  int bit_rate;
  std::string_view media_type;
};

const EncodingRecipe& recipe_of(Encoding encoding) {
  // In the order of the enumeration.
  static constexpr std::array<EncodingRecipe, 8> kRecipes{{
      {"mp3", "libmp3lame", AV_SAMPLE_FMT_S16P, 64'000, "audio/mpeg"},
      {"ogg", "libopus", AV_SAMPLE_FMT_S16, 32'000, "audio/ogg"},
      {"adts", "aac", AV_SAMPLE_FMT_FLTP, 64'000, "audio/aac"},
      {"flac", "flac", AV_SAMPLE_FMT_S16, 0, "audio/flac"},
      {"wav", "pcm_s16le", AV_SAMPLE_FMT_S16, 0, "audio/wav"},
      {"s16le", "pcm_s16le", AV_SAMPLE_FMT_S16, 0, "audio/pcm"},
      {"mulaw", "pcm_mulaw", AV_SAMPLE_FMT_S16, 0, "audio/pcmu"},
      {"alaw", "pcm_alaw", AV_SAMPLE_FMT_S16, 0, "audio/pcma"},
  }};
  return kRecipes.at(static_cast<std::size_t>(encoding));
}

void check_encoding(int code) {
  if (code < 0) fail(Fault::internal, "cannot encode audio: {}", ffmpeg::describe(code));
}

}  // namespace

// A codec and its container, writing to memory. A seekable one goes back to put the length in its header, so its bytes
// may be taken only at the end.
class Muxer {
 public:
  Muxer(Encoding encoding, int rate, bool seekable) {
    const EncodingRecipe& recipe = recipe_of(encoding);
    ffmpeg::silence_log();
    open_codec(recipe, rate);
    open_container(recipe, seekable);
  }

  void write(const Clip& clip) {
    const Clip converted = resampled(clip, codec_->sample_rate);
    waiting_.insert(waiting_.end(), converted.samples.begin(), converted.samples.end());
    // Plain PCM has no frame size, and so holds nothing back.
    const std::size_t frame_size = codec_->frame_size > 0 ? codec_->frame_size : waiting_.size();
    std::span<const std::int16_t> rest = waiting_;
    for (; !rest.empty() && rest.size() >= frame_size; rest = rest.subspan(frame_size)) send(rest.first(frame_size));
    waiting_ = {rest.begin(), rest.end()};
    check_encoding(av_write_frame(format_.get(), nullptr));
  }

  void finish() {
    if (!waiting_.empty()) send(waiting_);
    check_encoding(avcodec_send_frame(codec_.get(), nullptr));
    write_packets();
    check_encoding(av_write_trailer(format_.get()));
  }

  std::string take() {
    avio_flush(io_.get());
    position_ = 0;
    return std::exchange(bytes_, {});
  }

 private:
  void open_codec(const EncodingRecipe& recipe, int rate) {
    const AVCodec* codec = avcodec_find_encoder_by_name(recipe.codec);
    if (codec == nullptr) fail(Fault::internal, "this system's FFmpeg has no {} encoder", recipe.codec);
    codec_ = ffmpeg::own(avcodec_alloc_context3(codec));
    codec_->sample_rate = rate;
    codec_->time_base = {1, rate};
    codec_->sample_fmt = recipe.sample_format;
    codec_->bit_rate = recipe.bit_rate;
    av_channel_layout_default(&codec_->ch_layout, 1);
    check_encoding(avcodec_open2(codec_.get(), codec, nullptr));
  }

  void open_container(const EncodingRecipe& recipe, bool seekable) {
    constexpr int kBufferBytes = 16'384;
    auto* buffer = static_cast<unsigned char*>(av_malloc(kBufferBytes));
    io_ = ffmpeg::own(avio_alloc_context(buffer, kBufferBytes, 1, this, nullptr, store, seekable ? seek : nullptr));
    AVFormatContext* format = nullptr;
    check_encoding(avformat_alloc_output_context2(&format, nullptr, recipe.muxer, nullptr));
    format_.reset(format);
    format_->pb = io_.get();
    // Without an encoder's tag a WAV header is the 44 bytes that simple readers skip.
    format_->flags |= AVFMT_FLAG_BITEXACT | AVFMT_FLAG_CUSTOM_IO;
    stream_ = avformat_new_stream(format, nullptr);
    if (stream_ == nullptr) throw std::bad_alloc();
    stream_->time_base = codec_->time_base;
    check_encoding(avcodec_parameters_from_context(stream_->codecpar, codec_.get()));
    check_encoding(avformat_write_header(format, nullptr));
  }

  void send(std::span<const std::int16_t> samples) {
    const auto frame = ffmpeg::own(av_frame_alloc());
    frame->nb_samples = static_cast<int>(samples.size());
    frame->format = codec_->sample_fmt;
    frame->pts = std::exchange(samples_sent_, samples_sent_ + frame->nb_samples);
    av_channel_layout_default(&frame->ch_layout, 1);
    check_encoding(av_frame_get_buffer(frame.get(), 0));
    if (codec_->sample_fmt == AV_SAMPLE_FMT_FLTP) {
      std::ranges::copy(to_floats(samples), reinterpret_cast<float*>(frame->data[0]));
    } else {
      std::ranges::copy(samples, reinterpret_cast<std::int16_t*>(frame->data[0]));
    }
    check_encoding(avcodec_send_frame(codec_.get(), frame.get()));
    write_packets();
  }

  void write_packets() {
    const auto packet = ffmpeg::own(av_packet_alloc());
    int code = 0;
    while ((code = avcodec_receive_packet(codec_.get(), packet.get())) == 0) {
      av_packet_rescale_ts(packet.get(), codec_->time_base, stream_->time_base);
      check_encoding(av_write_frame(format_.get(), packet.get()));
    }
    if (code != AVERROR(EAGAIN) && code != AVERROR_EOF) check_encoding(code);
  }

  // FFmpeg's callback decides `Byte`: it is const from version 7 on.
  template <typename Byte>
  static int store(void* opaque, Byte* bytes, int count) {
    auto& self = *static_cast<Muxer*>(opaque);
    self.bytes_.resize(std::max(self.bytes_.size(), self.position_ + count));
    std::copy_n(bytes, count, self.bytes_.data() + self.position_);
    self.position_ += count;
    return count;
  }

  static std::int64_t seek(void* opaque, std::int64_t offset, int whence) {
    auto& self = *static_cast<Muxer*>(opaque);
    if (whence == AVSEEK_SIZE) return static_cast<std::int64_t>(self.bytes_.size());
    if (whence != SEEK_SET) return AVERROR(EINVAL);
    self.position_ = offset;
    return offset;
  }

  std::string bytes_;
  std::size_t position_ = 0;
  std::vector<std::int16_t> waiting_;  // less than a frame
  std::int64_t samples_sent_ = 0;
  ffmpeg::Owned<AVCodecContext> codec_;
  ffmpeg::Owned<AVIOContext> io_;
  std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> format_{nullptr, avformat_free_context};
  AVStream* stream_ = nullptr;
};

std::string_view media_type(Encoding encoding) { return recipe_of(encoding).media_type; }

AudioEncoder::AudioEncoder(Encoding encoding, int rate)
    : muxer_(std::make_unique<Muxer>(encoding, rate, /*seekable=*/false)) {}

AudioEncoder::~AudioEncoder() = default;

std::string AudioEncoder::write(const Clip& clip) {
  muxer_->write(clip);
  return muxer_->take();
}

std::string AudioEncoder::finish() {
  muxer_->finish();
  return muxer_->take();
}

std::string encode(const Clip& clip, Encoding encoding, int rate) {
  Muxer muxer(encoding, rate, /*seekable=*/true);
  muxer.write(clip);
  muxer.finish();
  return muxer.take();
}

}  // namespace quire::audio
