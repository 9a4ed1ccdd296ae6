#include "audio/codec/frame_converter.h"

#include <cmath>

#include "base/error.h"

namespace quire::audio {
namespace {

constexpr int kLowestRate = 1000;
constexpr int kHighestRate = 1'536'000;
constexpr int kMostChannels = 63;  // libswresample's limit
// Float files may hold NaN or anything else. Integer samples stored as floats still pass.
constexpr float kLargestSample = 65536;

}  // namespace

void FrameConverter::push(const AVFrame& frame, Planes& out) {
  const Shape shape{frame.format, frame.ch_layout.nb_channels, frame.sample_rate};
  if (shape != shape_) {
    flush(out);
    adopt(shape);
  }
  const std::size_t count = frame.nb_samples;
  planes_.resize(count * shape.channels);
  std::array<std::uint8_t*, kMostChannels + 1> planes{};
  for (int channel = 0; channel < shape.channels; ++channel) {
    planes[channel] = reinterpret_cast<std::uint8_t*>(planes_.data() + channel * count);
  }
  const int status = swr_convert(to_float_.get(), planes.data(), frame.nb_samples,
                                 const_cast<const std::uint8_t**>(frame.extended_data), frame.nb_samples);
  if (status < 0) reject("cannot convert the file's samples: {}", ffmpeg::describe(status));
  for (float& sample : planes_) sample = std::abs(sample) <= kLargestSample ? sample : 0;
  out.resize(shape.channels);
  for (int channel = 0; channel < shape.channels; ++channel) {
    resamplers_[channel].push(std::span(planes_).subspan(channel * count, count), out[channel]);
  }
}

void FrameConverter::flush(Planes& out) {
  for (std::size_t channel = 0; channel < resamplers_.size(); ++channel) resamplers_[channel].flush(out[channel]);
  resamplers_.clear();
  shape_.reset();
}

void FrameConverter::adopt(const Shape& shape) {
  if (shape.rate < kLowestRate || shape.rate > kHighestRate) {
    reject("the sample rate is {} Hz; it must be from {} to {}", shape.rate, kLowestRate, kHighestRate);
  }
  if (shape.channels < 1 || shape.channels > kMostChannels) {
    reject("the audio has {} channels; it must have from 1 to {}", shape.channels, kMostChannels);
  }
  AVChannelLayout layout{};
  av_channel_layout_default(&layout, shape.channels);
  SwrContext* converter = nullptr;
  int status = swr_alloc_set_opts2(&converter, &layout, AV_SAMPLE_FMT_FLTP, shape.rate, &layout,
                                   static_cast<AVSampleFormat>(shape.format), shape.rate, 0, nullptr);
  to_float_.reset(converter);
  if (status >= 0) status = swr_init(converter);
  if (status < 0) reject("cannot convert the file's samples: {}", ffmpeg::describe(status));
  for (int channel = 0; channel < shape.channels; ++channel) resamplers_.emplace_back(shape.rate, rate_);
  shape_ = shape;
}

}  // namespace quire::audio
