#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "audio/loudness.h"
#include "audio/source.h"

namespace quire::audio {

// At most 30 s of a recording.
struct Window {
  Window(std::uint64_t first_sample, std::span<const float> audio, bool cut_in_speech)
      : start(first_sample), samples(audio.begin(), audio.end()), loudness(audio), ends_in_speech(cut_in_speech) {}

  // On the recording's clock, and never beyond the window.
  double seconds_at(int frame) const;
  double end_seconds() const { return seconds_of(start + samples.size()); }
  Window rest_from(int frame) const;

  std::uint64_t start;
  Samples samples;
  Loudness loudness;
  bool ends_in_speech;  // no pause was found, so the last word may be cut
};

// Divides a recording into windows, holding only one at a time. A recording that fits one window stays whole.
class WindowCutter {
 public:
  explicit WindowCutter(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  // Moves on by at most 30 s, and gives nothing if it only passed over silence. After a window that ends in speech it
  // is blocked until resume_at().
  std::optional<Window> next();
  // Goes on from this frame of the last window.
  void resume_at(int frame);

  bool blocked() const { return blocked_; }
  bool ended() const { return ended_; }
  // Where the next window starts; once ended, the length of the recording.
  double seconds() const { return seconds_of(position_); }
  std::optional<double> claimed_seconds() const { return source_->claimed_seconds(); }

 private:
  void drop(std::size_t samples);

  std::unique_ptr<Source> source_;
  Samples pending_;  // from position_ on
  std::uint64_t position_ = 0;
  bool blocked_ = false;
  bool ended_ = false;
};

}  // namespace quire::audio
