#pragma once

#include <memory>

#include "audio/codec/decoder.h"
#include "audio/source.h"
#include "audio/vad/speech_detector.h"

namespace quire::tasks {

inline constexpr int kMaxRecordingHours = 24;

// Throws `too_large` beyond kMaxRecordingHours.
void check_recording_length(double seconds);

// What a transcription listens to, one after another: all of a recording, or each of its speakers.
class Tracks {
 public:
  virtual ~Tracks() = default;
  virtual bool has_more() const = 0;
  // Null while it is still finding out. One call reads 30 s at most.
  virtual std::unique_ptr<audio::Source> next() = 0;
};

std::unique_ptr<Tracks> one_track(std::unique_ptr<audio::Source> source);

// A track for each channel with a voice of its own. next() throws `invalid` unless there are two or more.
std::unique_ptr<Tracks> speaker_tracks(audio::Track track, audio::VadModel model);

}  // namespace quire::tasks
