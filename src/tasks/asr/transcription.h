#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "batch/engine.h"
#include "runtime/asr/asr_model.h"
#include "runtime/service.h"
#include "tasks/asr/tracks.h"
#include "tasks/asr/transcript.h"

namespace quire::tasks {

inline constexpr int kMaxBeamSize = 16;

struct TranscriptionOptions {
  std::string language;  // a code, a regional code or a name; "auto" to detect it; empty for the model's default
  std::vector<std::string> languages;  // in its place: those to detect it among
  bool translate = false;
  std::string prompt;
  std::vector<std::string> keywords;  // spellings to expect, which is what Whisper's prompt is for
  float temperature = 0;
  bool temperature_fallback = true;
  int beam_size = 1;
  bool without_timestamps = false;
  bool condition_on_previous_text = false;
  bool word_timestamps = false;
  bool diarize = false;       // the tracks are speakers, so a segment ends where its speaker pauses
  int windows_in_flight = 6;  // more of them batch better and take more memory; the transcript is the same
  // Set for a long recording: the job leases this much for its decoder, and each window's memory while it has that
  // window. Otherwise the caller has leased it all.
  std::optional<Bytes> decoder_lease;
};

// Throws `invalid` when the model cannot do what is asked.
void check_transcription(const runtime::AsrModel& model, const TranscriptionOptions& options);

struct TranscriptionEvent {
  std::string text;               // of the windows accepted since the last event; the pieces join to Transcript::text
  std::vector<Segment> segments;  // of that text
  double seconds_done = 0;        // starts again with each speaker
  int speaker = 0;                // whose track is being heard, counted from 0
  std::optional<double> claimed_seconds;  // the header's word on the whole length
  // Set in the last event, which always comes.
  std::optional<batch::Ending> ending;
  Transcript transcript;  // with Ending::Cause::done
};

// Called on a worker thread, one event at a time and in order. It must only hand the event on.
using TranscriptionSink = std::function<void(TranscriptionEvent)>;

// Checks the options and starts on the audio, of any length. When it throws, no event will come. A recording
// that cannot be decoded fails in the first event. request->cancel() stops the work; the function that is returned
// does that too, and also ends a wait for memory.
std::function<void()> transcribe(runtime::Service& service, const runtime::AsrModel& model,
                                 std::shared_ptr<batch::Request> request, std::unique_ptr<Tracks> tracks,
                                 const TranscriptionOptions& options, TranscriptionSink sink);

}  // namespace quire::tasks
