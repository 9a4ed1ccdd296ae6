#include "audio/mixer.h"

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

void Mixer::push(const AVFrame& frame, Samples& out) {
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
  if (shape.channels > 1) average_channels(count);
  resampler_->push(shape.channels > 1 ? mono_ : planes_, out);
}

void Mixer::flush(Samples& out) {
  if (resampler_) resampler_->flush(out);
  resampler_.reset();
  shape_.reset();
}

void Mixer::adopt(const Shape& shape) {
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
  resampler_.emplace(shape.rate, rate_);
  correlations_.assign(shape.channels, {});
  shape_ = shape;
}

// A channel that was wired the wrong way round would cancel the first one and leave silence, so it is turned over.
void Mixer::average_channels(std::size_t count) {
  mono_.assign(count, 0);
  for (std::size_t channel = 0; channel < correlations_.size(); ++channel) {
    const float* samples = planes_.data() + channel * count;
    Correlation& sums = correlations_[channel];
    constexpr std::size_t kStride = 7;  // a sample of the samples is enough for a sign
    for (std::size_t i = 0; i < count; i += kStride) {
      sums.cross += samples[i] * planes_[i];
      sums.energy += samples[i] * samples[i];
    }
    const bool inverted = sums.cross < -0.8 * std::sqrt(sums.energy * correlations_[0].energy);
    const float weight = (inverted ? -1.0F : 1.0F) / static_cast<float>(correlations_.size());
    for (std::size_t i = 0; i < count; ++i) mono_[i] += weight * samples[i];
  }
}

}  // namespace quire::audio
