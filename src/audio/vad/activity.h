#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "audio/samples.h"

namespace quire::audio {

// Frames [start, end), of 10 ms each.
struct FrameRange {
  int start = 0;
  int end = 0;

  int length() const { return end - start; }
  int middle() const { return (start + end) / 2; }
  FrameRange widened(int frames) const { return {start - frames, end + frames}; }
  // Its length is not positive if they do not meet.
  FrameRange within(FrameRange other) const { return {std::max(start, other.start), std::min(end, other.end)}; }
  bool operator==(const FrameRange&) const = default;
};

// What goes on in a window of audio: where the detector hears speech, and whether anything sounds in between.
class Activity {
 public:
  // `probabilities` is the detector's, for each frame of `samples`.
  Activity(std::span<const float> samples, std::span<const float> probabilities);

  // On a clock of its own.
  Activity part(FrameRange range) const;

  int frames() const { return static_cast<int>(powers_.size()); }
  FrameRange whole() const { return {0, frames()}; }

  // The stretches of speech, in order.
  const std::vector<FrameRange>& speech() const { return speech_; }
  // What lies before, between and after them, empty or not: one more than they are.
  std::vector<FrameRange> pauses() const;
  // The same pauses, less their edges in which the detector still hears something like a voice, as it does in singing
  // and in speech that is nearly drowned.
  std::vector<FrameRange> lulls() const;
  int speech_frames(FrameRange range) const;
  // From the first speech in the range to the last. Empty, at the range's start, if there is none.
  FrameRange spoken_part(FrameRange range) const;

  // Whether the pauses are nearly as loud as the speech, as in music, where the detector makes its mistakes.
  bool is_noisy() const;
  // From the first to the last moment of the range that rises above its background and is not far quieter than the
  // window's speech. Words that the detector missed may be there. Empty for silence, room tone and steady noise.
  FrameRange sound(FrameRange range) const;

 private:
  Activity() = default;

  std::vector<float> powers_;         // [frame]
  std::vector<float> probabilities_;  // [frame]
  std::vector<FrameRange> speech_;
  float speech_power_ = 0;  // the median, which a part keeps from its whole
};

}  // namespace quire::audio
