#pragma once

#include <optional>
#include <vector>

#include "audio/ffmpeg.h"
#include "audio/resampler.h"

namespace quire::audio {

// Turns decoded frames of any sample format, channel layout and rate, which may change midway, into one mono stream.
class Mixer {
 public:
  explicit Mixer(int rate) : rate_(rate) {}

  void push(const AVFrame& frame, Samples& out);
  void flush(Samples& out);

 private:
  struct Shape {
    int format;
    int channels;
    int rate;
    bool operator==(const Shape&) const = default;
  };
  // Sums over the stream so far, of a channel times the first one and times itself.
  struct Correlation {
    double cross = 0;
    double energy = 0;
  };

  void adopt(const Shape& shape);
  void average_channels(std::size_t count);

  int rate_;
  std::optional<Shape> shape_;
  ffmpeg::Owned<SwrContext> to_float_;
  std::optional<Resampler> resampler_;
  std::vector<Correlation> correlations_;  // [channel]
  Samples planes_;                         // [channel][sample], of one frame
  Samples mono_;
};

}  // namespace quire::audio
