#pragma once

#include <memory>
#include <optional>

#include "audio/recording.h"
#include "audio/samples.h"

namespace quire::audio {

// Mono audio, read once from start to end.
class Source {
 public:
  virtual ~Source() = default;
  // Appends `count` samples to `out`, or all that remain when they are fewer.
  virtual void read(std::size_t count, Samples& out) = 0;
  // What the container claims, once read() has been called. Good for a progress bar and nothing else.
  virtual std::optional<double> claimed_seconds() const = 0;
};

// Does no work before the first read(), which throws `invalid`, with the cause, when the file holds no audio.
std::unique_ptr<Source> decoding_source(Recording recording, int rate = kSpeechRate);

std::unique_ptr<Source> memory_source(Samples samples_at_speech_rate);

// The whole of a recording that is known to be short.
Samples decode(Recording recording, int rate = kSpeechRate);

}  // namespace quire::audio
