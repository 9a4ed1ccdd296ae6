#include "audio/dsp/resampler.h"

#include "audio/codec/ffmpeg.h"
#include "base/error.h"

namespace quire::audio {

Resampler::Resampler(int from_rate, int to_rate) : context_(nullptr, [](SwrContext* context) { swr_free(&context); }) {
  if (from_rate == to_rate) return;
  AVChannelLayout mono{};
  av_channel_layout_default(&mono, 1);
  SwrContext* context = nullptr;
  int status = swr_alloc_set_opts2(&context, &mono, AV_SAMPLE_FMT_FLT, to_rate, &mono, AV_SAMPLE_FMT_FLT, from_rate,
                                   /*log_offset=*/0, /*log_ctx=*/nullptr);
  context_.reset(context);
  if (status >= 0) status = swr_init(context);
  if (status < 0) reject("cannot resample {} Hz to {} Hz: {}", from_rate, to_rate, ffmpeg::describe(status));
}

void Resampler::push(std::span<const float> samples, Samples& out) {
  if (!context_) {
    out.insert(out.end(), samples.begin(), samples.end());
  } else if (!samples.empty()) {
    convert(samples.data(), static_cast<int>(samples.size()), out);
  }
}

void Resampler::flush(Samples& out) {
  if (context_) convert(nullptr, 0, out);
}

void Resampler::convert(const float* samples, int count, Samples& out) {
  const std::size_t before = out.size();
  const int room = swr_get_out_samples(context_.get(), count);
  if (room < 0) fail(Fault::internal, "resampling failed: {}", ffmpeg::describe(room));
  out.resize(before + room);
  auto* to = reinterpret_cast<std::uint8_t*>(out.data() + before);
  const auto* from = reinterpret_cast<const std::uint8_t*>(samples);
  const int made = swr_convert(context_.get(), &to, room, samples != nullptr ? &from : nullptr, count);
  if (made < 0) fail(Fault::internal, "resampling failed: {}", ffmpeg::describe(made));
  out.resize(before + made);
}

Samples resample(std::span<const float> samples, int from_rate, int to_rate) {
  Resampler resampler(from_rate, to_rate);
  Samples out;
  resampler.push(samples, out);
  resampler.flush(out);
  return out;
}

}  // namespace quire::audio
