#include "audio/codec/demuxer.h"

extern "C" {
#include <libavutil/avstring.h>
}

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "audio/codec/signatures.h"

namespace quire::audio {
namespace {

// Containers that hold their own data. Playlists and scripts, which name other files, are left out.
constexpr const char* kAllowedDemuxers =
    "wav,w64,aiff,caf,au,flac,mp3,aac,ac3,eac3,amr,ogg,mov,matroska,asf,avi,flv,mpeg,mpegts,wv";
constexpr int kIoBufferBytes = 64 * kKiB;
constexpr Bytes kStreamHeadBytes = 64 * kKiB;  // by which its format must show

// FFmpeg 5 reads a RIFX file's header as big-endian, but not its samples.
AVCodecID big_endian(AVCodecID codec) {
  const std::string name = avcodec_get_name(codec);
  if (!name.starts_with("pcm_") || !name.ends_with("le")) return codec;
  return avcodec_descriptor_get_by_name((name.substr(0, name.size() - 2) + "be").c_str())->id;
}

}  // namespace

Demuxer::Demuxer(Recording recording, std::optional<int> track)
    : recording_(std::move(recording)), wanted_track_(track), packet_(ffmpeg::own(av_packet_alloc())) {
  if (recording_.size == 0) throw Unreadable("the file is empty");
  open();
}

Demuxer::Demuxer(ByteStream stream, std::optional<int> track)
    : stream_(std::move(stream)), wanted_track_(track), packet_(ffmpeg::own(av_packet_alloc())) {
  open();
}

void Demuxer::open() {
  ffmpeg::silence_log();
  auto* buffer = static_cast<std::uint8_t*>(av_malloc(kIoBufferBytes));
  if (buffer == nullptr) throw std::bad_alloc();
  io_ = ffmpeg::own(avio_alloc_context(buffer, kIoBufferBytes, /*write_flag=*/0, this, read_bytes, nullptr,
                                       stream_ ? nullptr : seek));
  open_container();
  choose_track();
}

void Demuxer::open_container() {
  const AVInputFormat* format = nullptr;
  av_probe_input_buffer2(io_.get(), &format, "", nullptr, 0, stream_ ? kStreamHeadBytes : 0);
  rethrow_read_failure();
  if (format == nullptr && holds_flac_frames(recording_)) format = av_find_input_format("flac");
  if (format == nullptr || av_match_list(format->name, kAllowedDemuxers, ',') <= 0) {
    throw Unreadable("the file is not audio in a known format, such as WAV, FLAC, MP3, M4A, MP4, Ogg or WebM");
  }
  AVFormatContext* input = avformat_alloc_context();
  if (input == nullptr) throw std::bad_alloc();
  input->pb = io_.get();
  input->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) { return AVERROR(EPERM); };
  // Otherwise FFmpeg spends 10 ms on every WAV file, searching its samples for a compressed stream.
  if (format->name == std::string_view("wav")) input->max_probe_packets = 1;
  // Otherwise it adds every packet to an index.
  if (format->name == std::string_view("flv")) io_->seekable = 0;
  av_opt_set(input, "format_whitelist", kAllowedDemuxers, 0);
  av_opt_set(input, "protocol_whitelist", "none", 0);
  AVDictionary* options = nullptr;
  av_dict_set(&options, "merge_pmt_versions", "1", 0);  // follows a transport stream's track to a new PID
  if (stream_) {
    // A WAV stream's lengths are placeholders, which it outlasts. Its packets are made as short as FFmpeg allows.
    av_dict_set(&options, "ignore_length", "1", 0);
    av_dict_set(&options, "max_size", "1024", 0);
  }
  // FFmpeg would wait for 64 KiB of a WAV stream's samples before it gave the first.
  withholds_stream_ =
      stream_ && format->name == std::string_view("wav") && stream_head_.find("data") != std::string::npos;
  const int opened = avformat_open_input(&input, "", format, &options);  // frees `input` when it fails
  if (std::exchange(withholds_stream_, false)) io_->eof_reached = 0;
  av_dict_free(&options);
  input_.reset(input);
  rethrow_read_failure();
  if (opened < 0) {
    throw Unreadable(
        fmt::format("the file holds no audio that can be read: its {} header or index is damaged or cut short",
                    format->long_name != nullptr ? format->long_name : format->name));
  }
  const std::string magic = stream_ ? stream_head_.substr(0, 4) : bytes_at(recording_, 0, 4);
  if (magic == "RIFX" && input->nb_streams > 0) {
    input->streams[0]->codecpar->codec_id = big_endian(input->streams[0]->codecpar->codec_id);
  }
}

ffmpeg::Owned<AVCodecContext> Demuxer::open_codec() const {
  const AVCodecID id = track_->codecpar->codec_id;
  const AVCodec* decoder = avcodec_find_decoder(id);
  if (decoder == nullptr) reject("the file's audio codec ({}) is not supported", avcodec_get_name(id));
  auto codec = ffmpeg::own(avcodec_alloc_context3(decoder));
  int status = avcodec_parameters_to_context(codec.get(), track_->codecpar);
  codec->pkt_timebase = track_->time_base;
  codec->thread_count = 1;
  // Other formats' checksums are too often written wrongly.
  if (id == AV_CODEC_ID_FLAC) codec->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
  if (status >= 0) status = avcodec_open2(codec.get(), decoder, nullptr);
  if (status < 0) reject("cannot decode the file's {} audio: {}", avcodec_get_name(id), ffmpeg::describe(status));
  return codec;
}

bool Demuxer::is_one_of(const char* formats) const { return av_match_list(input_->iformat->name, formats, ',') > 0; }

std::vector<const AVStream*> Demuxer::audio_tracks() const {
  std::vector<const AVStream*> tracks(input_->streams, input_->streams + input_->nb_streams);
  std::erase_if(tracks, [](const AVStream* stream) { return stream->codecpar->codec_type != AVMEDIA_TYPE_AUDIO; });
  return tracks;
}

void Demuxer::choose_track() {
  const std::vector<const AVStream*> tracks = audio_tracks();
  const auto is_default = [](const AVStream* stream) { return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0; };
  const auto by_default = std::ranges::find_if(tracks, is_default);
  const std::ptrdiff_t chosen = wanted_track_.value_or(by_default == tracks.end() ? 0 : by_default - tracks.begin());
  if (chosen < std::ssize(tracks)) track_ = tracks[chosen];
}

// Of the packets that are laced into one Matroska block only the first has a stored time. FFmpeg works the others out
// from the header's sample rate, which is wrong for Opus unless it is 48 kHz.
void Demuxer::mend(AVPacket& packet) {
  const bool laced = std::exchange(last_block_, packet.pos) == packet.pos && is_one_of("matroska");
  if (laced) {
    packet.pts = AV_NOPTS_VALUE;
    packet.dts = AV_NOPTS_VALUE;
  }
}

// Packets come in order of time, so the earliest track has shown its start by the first one of sound. No more is read
// of the other tracks than that needs.
void Demuxer::note_start(const AVPacket& packet) {
  AVStream* source = input_->streams[packet.stream_index];
  sounded_ = source == track_;
  for (AVStream* stream : std::span(input_->streams, input_->nb_streams)) {
    if (stream != track_ && (sounded_ || stream == source)) stream->discard = AVDISCARD_ALL;
  }
  if (packet.pts == AV_NOPTS_VALUE || (source->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0) return;
  // What lies before zero was trimmed away.
  const double start = std::max(0.0, static_cast<double>(packet.pts) * av_q2d(source->time_base));
  start_ = std::min(start, start_.value_or(start));
}

const AVPacket* Demuxer::next() {
  for (std::int64_t failed_at = -1;;) {
    av_packet_unref(packet_.get());
    const int status = av_read_frame(input_.get(), packet_.get());
    rethrow_read_failure();
    if (status >= 0) {
      if (track_ == nullptr) choose_track();
      if (!sounded_) note_start(*packet_);
      if (track_ == nullptr || packet_->stream_index != track_->index) continue;
      mend(*packet_);
      return packet_.get();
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
  if (demuxer.read_failure_) return AVERROR(EIO);
  try {
    const Bytes taken = demuxer.stream_ ? demuxer.read_stream(out, count) : demuxer.read_recording(out, count);
    return taken == 0 ? AVERROR_EOF : static_cast<int>(taken);
  } catch (...) {
    demuxer.read_failure_ = std::current_exception();
    return AVERROR(EIO);
  }
}

Bytes Demuxer::read_recording(std::uint8_t* out, Bytes most) {
  if (position_ >= recording_.size) return 0;
  const Bytes taken = std::min(most, recording_.size - position_);
  recording_.read_at(position_, out, taken);
  position_ += taken;
  return taken;
}

Bytes Demuxer::read_stream(std::uint8_t* out, Bytes most) {
  if (withholds_stream_) return 0;
  const Bytes taken = stream_(out, most);
  if (!input_ && stream_head_.size() < kStreamHeadBytes) stream_head_.append(out, out + taken);
  return taken;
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
