#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "audio/samples.h"

namespace quire::audio {

// Frames [start, end), of 10 ms each.
struct FrameRange {
  int start = 0;
  int end = 0;

  int length() const { return end - start; }
  bool operator==(const FrameRange&) const = default;
};

// Speech rises further above its background than this, in dB, unless it is nearly lost in noise.
inline constexpr float kClearContrast = 12;

// The level of a window of audio over time. Every judgement is relative to the window's own noise and peaks, so
// turning a recording down changes none of them. A stretch in which somebody speaks far more quietly is judged by
// itself.
class Loudness {
 public:
  explicit Loudness(std::span<const float> samples);

  int frames() const { return static_cast<int>(volumes_.size()); }
  // Forgets the later frames, but not what they told of the noise.
  void truncate(int frames);

  // From the first to the last moment that stands out from the background. Empty for silence and for steady noise or
  // hum, which cannot hold speech.
  FrameRange sound() const { return sound_; }
  // How far a tenth of a second rises above the quiet on both sides of it, at most, in dB.
  float contrast() const { return contrast_; }
  // How many of these frames are about as loud as speech.
  int loud_frames(FrameRange range) const;
  // The quiet stretches of at least `shortest` frames, in order.
  std::vector<FrameRange> pauses(int shortest) const;

 private:
  enum class Volume : std::uint8_t { quiet, soft, loud };

  void judge_quieter_speakers(std::span<const float> samples);

  std::vector<Volume> volumes_;  // [frame]
  FrameRange sound_;
  float contrast_ = 0;
  int swells_ = 0;
};

// The frame at which to end a full window: in a pause, and as late as a good one allows. Empty when its second half
// has no pause.
std::optional<int> cut_at_pause(const Loudness& loudness);

}  // namespace quire::audio
