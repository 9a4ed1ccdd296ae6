#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>
}

#include <array>
#include <memory>
#include <mutex>
#include <new>
#include <string>

// Ownership of FFmpeg's objects. For this folder's sources only.
namespace quire::audio::ffmpeg {

struct Free {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwrContext* converter) const { swr_free(&converter); }
  void operator()(AVFormatContext* input) const { avformat_close_input(&input); }
  void operator()(AVIOContext* io) const {
    av_freep(&io->buffer);
    avio_context_free(&io);
  }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Free>;

template <typename Object>
Owned<Object> own(Object* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return Owned<Object>(allocated);
}

// FFmpeg would write its complaints to standard error. They reach the user as errors and warnings instead.
inline void silence_log() {
  static std::once_flag silenced;
  std::call_once(silenced, av_log_set_level, AV_LOG_QUIET);
}

inline std::string describe(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(status, text.data(), text.size());
  return text.data();
}

}  // namespace quire::audio::ffmpeg
