#pragma once

#include <optional>
#include <vector>

#include "audio/codec/ffmpeg.h"
#include "audio/dsp/resampler.h"

namespace quire::audio {

// Turns decoded frames of any sample format and rate, which may change midway, into floats at one rate.
class FrameConverter {
 public:
  explicit FrameConverter(int rate) : rate_(rate) {}

  // Both append to `out`, which has the frames' channels. So flush before their number changes.
  void push(const AVFrame& frame, Planes& out);
  void flush(Planes& out);

 private:
  struct Shape {
    int format;
    int channels;
    int rate;
    bool operator==(const Shape&) const = default;
  };

  void adopt(const Shape& shape);

  int rate_;
  std::optional<Shape> shape_;
  ffmpeg::Owned<SwrContext> to_float_;
  std::vector<Resampler> resamplers_;  // [channel]
  Samples planes_;                     // [channel][sample], of one frame
};

}  // namespace quire::audio
