#include "audio/demuxer.h"

extern "C" {
#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>
}

#include <algorithm>
#include <mutex>
#include <span>
#include <string_view>

#include "base/error.h"

namespace quire::audio {
namespace {

// Containers that hold their own data. Playlists and scripts, which name other files, are left out.
constexpr const char* kAllowedDemuxers =
    "wav,w64,aiff,caf,au,flac,mp3,aac,ac3,eac3,amr,ogg,mov,matroska,asf,avi,flv,mpeg,mpegts,wv";
constexpr int kIoBufferBytes = 64 * kKiB;

}  // namespace

Demuxer::Demuxer(Recording recording) : recording_(std::move(recording)), packet_(ffmpeg::own(av_packet_alloc())) {
  static std::once_flag quietened;
  std::call_once(quietened, av_log_set_level, AV_LOG_QUIET);
  if (recording_.size == 0) reject("the file is empty");
  auto* buffer = static_cast<std::uint8_t*>(av_malloc(kIoBufferBytes));
  if (buffer == nullptr) throw std::bad_alloc();
  io_ = ffmpeg::own(avio_alloc_context(buffer, kIoBufferBytes, /*write_flag=*/0, this, read_bytes, nullptr, seek));
  open();
  choose_track();
  if (input_->iformat->name == std::string_view("wav")) distrust_wav_length();
}

void Demuxer::open() {
  const AVInputFormat* format = nullptr;
  const int probed = av_probe_input_buffer2(io_.get(), &format, "", nullptr, 0, 0);
  rethrow_read_failure();
  if (probed < 0 || av_match_list(format->name, kAllowedDemuxers, ',') <= 0) {
    reject("the file is not audio in a known format, such as WAV, FLAC, MP3, M4A, MP4, Ogg or WebM");
  }
  AVFormatContext* input = avformat_alloc_context();
  if (input == nullptr) throw std::bad_alloc();
  input->pb = io_.get();
  input->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) { return AVERROR(EPERM); };
  // Otherwise FFmpeg spends 10 ms on every WAV file, searching its samples for a compressed stream.
  if (format->name == std::string_view("wav")) input->max_probe_packets = 1;
  av_opt_set(input, "format_whitelist", kAllowedDemuxers, 0);
  av_opt_set(input, "protocol_whitelist", "none", 0);
  const int opened = avformat_open_input(&input, "", format, nullptr);  // frees `input` when it fails
  input_.reset(input);
  rethrow_read_failure();
  if (opened < 0) {
    reject("the file holds no audio that can be read: its {} header or index is damaged or cut short",
           format->long_name != nullptr ? format->long_name : format->name);
  }
}

void Demuxer::choose_track() {
  const std::span streams(input_->streams, input_->nb_streams);
  const auto is_default = [](const AVStream* stream) { return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0; };
  for (AVStream* stream : streams) {
    if (stream->codecpar->codec_type != AVMEDIA_TYPE_AUDIO) continue;
    if (track_ == nullptr || (is_default(stream) && !is_default(track_))) track_ = stream;
  }
  if (track_ == nullptr) return;
  for (AVStream* stream : streams) {
    if (stream != track_) stream->discard = AVDISCARD_ALL;
  }
}

// A recorder that was interrupted leaves a length that is too small. Believe it only when another chunk follows it.
void Demuxer::distrust_wav_length() {
  std::array<unsigned char, 8> header{};  // a chunk's name and length
  const auto read_header = [&](Bytes offset) {
    if (offset + header.size() > recording_.size) return false;
    recording_.read_at(offset, header.data(), header.size());
    return true;
  };
  const Bytes data = avio_tell(io_.get());
  if (data < header.size() || !read_header(data - header.size())) return;
  if (AV_RL32(header.data()) != MKTAG('d', 'a', 't', 'a')) return;
  const Bytes length = AV_RL32(&header[4]);
  if (length == UINT32_MAX) return;  // FFmpeg knows this placeholder, and RF64's use of it
  for (const Bytes next : {data + length, data + length + length % 2}) {
    if (!read_header(next)) return;
    const bool named = std::all_of(header.begin(), header.begin() + 4, [](int c) { return c >= ' ' && c <= '~'; });
    const bool fits = next + header.size() + AV_RL32(&header[4]) <= recording_.size;
    if (named && fits && AV_RL32(header.data()) != MKTAG('R', 'I', 'F', 'F')) return;
  }
  av_opt_set_int(input_->priv_data, "ignore_length", 1, 0);
}

const AVPacket* Demuxer::next() {
  for (std::int64_t failed_at = -1;;) {
    av_packet_unref(packet_.get());
    const int status = av_read_frame(input_.get(), packet_.get());
    rethrow_read_failure();
    if (status >= 0) {
      if (track_ == nullptr) choose_track();
      if (track_ != nullptr && packet_->stream_index == track_->index) return packet_.get();
      continue;
    }
    // Good audio may follow a damaged stretch, so go on for as long as the demuxer moves forward.
    const std::int64_t position = avio_tell(io_.get());
    if (status == AVERROR_EOF || position <= failed_at) return nullptr;
    failed_at = position;
  }
}

std::optional<double> Demuxer::claimed_seconds() const {
  if (track_ == nullptr) return std::nullopt;
  if (track_->duration > 0) return static_cast<double>(track_->duration) * av_q2d(track_->time_base);
  if (input_->duration > 0) return static_cast<double>(input_->duration) / AV_TIME_BASE;
  return std::nullopt;
}

void Demuxer::rethrow_read_failure() const {
  if (read_failure_) std::rethrow_exception(read_failure_);
}

int Demuxer::read_bytes(void* self, std::uint8_t* out, int count) {
  auto& demuxer = *static_cast<Demuxer*>(self);
  if (demuxer.position_ >= demuxer.recording_.size) return AVERROR_EOF;
  const Bytes taken = std::min<Bytes>(count, demuxer.recording_.size - demuxer.position_);
  try {
    demuxer.recording_.read_at(demuxer.position_, out, taken);
  } catch (...) {
    demuxer.read_failure_ = std::current_exception();
    return AVERROR(EIO);
  }
  demuxer.position_ += taken;
  return static_cast<int>(taken);
}

// FFmpeg turns relative seeks into absolute ones before it calls this.
std::int64_t Demuxer::seek(void* self, std::int64_t offset, int whence) {
  auto& demuxer = *static_cast<Demuxer*>(self);
  if (whence == AVSEEK_SIZE) return static_cast<std::int64_t>(demuxer.recording_.size);
  if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  demuxer.position_ = offset;
  return offset;
}

}  // namespace quire::audio
