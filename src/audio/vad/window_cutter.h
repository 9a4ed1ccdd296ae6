#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "audio/source.h"
#include "audio/vad/activity.h"
#include "audio/vad/speech_detector.h"

namespace quire::audio {

// At most 30 s of a recording. Its copies and parts share its samples.
struct Window {
  // On the recording's clock, and never beyond the window.
  double seconds_at(int frame) const;
  double end_seconds() const { return seconds_of(start + samples.size()); }
  Window part(FrameRange range) const;
  // If not, it holds only other sound, in which there may yet be words: singing, for one.
  bool has_speech() const { return !activity.speech().empty(); }

  std::uint64_t start;
  std::shared_ptr<const Samples> storage;
  std::span<const float> samples;
  Activity activity;
  bool open_ended = false;  // no pause was found, so the last word may be cut
};

// Divides a recording into windows, holding only one at a time. Long sound without speech, such as music, gets windows
// of its own. Otherwise a recording that fits one window stays whole.
class WindowCutter {
 public:
  WindowCutter(std::unique_ptr<Source> source, VadModel model)
      : source_(std::move(source)), detector_(std::move(model)) {}

  // Moves on by at most 30 s, and gives nothing if it only passed over silence. After an open-ended window it is
  // blocked until resume_at().
  std::optional<Window> next();
  // Goes on from this frame of the last window.
  void resume_at(int frame);

  bool blocked() const { return blocked_; }
  // Whether the recording is longer than one window, once next() has been called.
  bool is_long() const { return position_ + pending_.size() > kWindowSamples; }
  bool ended() const { return ended_; }
  // Where the next window starts; once ended, the length of the recording.
  double seconds() const { return seconds_of(position_); }
  const Source& source() const { return *source_; }

 private:
  Activity look_ahead();
  Window window_up_to(int frame, const Activity& activity) const;
  void drop(int frames);

  std::unique_ptr<Source> source_;
  SpeechDetector detector_;
  Samples pending_;                  // from position_ on
  std::deque<float> probabilities_;  // from the step that holds position_ on
  std::uint64_t position_ = 0;
  bool blocked_ = false;
  bool ended_ = false;
};

}  // namespace quire::audio
