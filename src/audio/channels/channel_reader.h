#pragma once

#include <optional>
#include <vector>

#include "audio/codec/decoder.h"
#include "audio/vad/speech_detector.h"
#include "base/bytes.h"

namespace quire::audio {

// Half a second.
inline constexpr std::size_t kChannelBlockSamples = std::size_t{16} * kVadStepSamples;
// The most that reading and mixing hold for each channel beyond the first, its resampler's filter included.
inline constexpr Bytes kBytesPerChannel = 256 * kKiB;

struct ChannelBlock {
  std::size_t channels() const { return planes.size(); }

  Planes planes;
  std::vector<float> powers;  // [channel]
  // [channel]: the mean probability. It is 0 where all channels are one sound, since none can then differ.
  std::vector<float> speech;
};

// A track in blocks, with what each channel holds.
class ChannelReader {
 public:
  ChannelReader(Track track, VadModel model) : decoder_(std::move(track)), model_(std::move(model)) {}

  // Empty at the end.
  std::optional<ChannelBlock> next();
  const AudioDecoder& decoder() const { return decoder_; }

 private:
  AudioDecoder decoder_;
  VadModel model_;
  std::vector<SpeechDetector> detectors_;  // [channel]
};

}  // namespace quire::audio
