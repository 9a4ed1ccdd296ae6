#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "audio/clip.h"
#include "base/ledger.h"
#include "base/reserver.h"
#include "tasks/asr/transcription.h"

// The memory that a transcription works in, beside its KV blocks.
namespace quire::tasks {

// One window's samples, and what decoding them takes.
Bytes window_bytes(const runtime::AsrModel& model, const TranscriptionOptions& options,
                   std::size_t samples = audio::kWindowSamples);
// All that it takes to resample and transcribe a clip that is in memory already.
Bytes hearing_bytes(const runtime::AsrModel& model, const audio::Clip& clip, bool word_timestamps = false);

// The decoder and all windows in flight.
Bytes transcription_bytes(const runtime::AsrModel& model, const TranscriptionOptions& options);
// Lowers windows_in_flight, as far as 1, until the transcription leaves most of the allowance to others.
void fit_to_allowance(const runtime::AsrModel& model, TranscriptionOptions& options, Bytes allowance);

// All of the track's channels in one or, to diarize it, those of its speakers.
std::unique_ptr<Tracks> tracks_of(const runtime::Service& service, const audio::Track& track,
                                  const TranscriptionOptions& options);

struct MeasuredRecording {
  std::unique_ptr<Tracks> tracks;
  Bytes cost = 0;  // for the caller to lease, from the `requests` account
};

// Reads the header, and at most one window, to learn what the recording needs, telling `reserve` of what that takes.
// A short one then costs what its length needs. A long one costs nothing: `options` tell the job to lease as it goes.
MeasuredRecording measure_recording(const runtime::Service& service, const runtime::AsrModel& model,
                                    const audio::Track& track, TranscriptionOptions& options, const Reserver& reserve);

// What a long recording leases: its decoder's memory, and only then that of one window after another.
class RecordingLeases {
 public:
  RecordingLeases(std::shared_ptr<Ledger> ledger, Bytes decoder_bytes, Bytes window_bytes);

  // The lease for the next window. Without one it is waiting(), and `wake` will say when to ask again.
  std::unique_ptr<Lease> take_window(const std::function<void()>& wake);
  bool waiting() const { return granted_ && !*granted_; }
  void record_transcript(const Segment& segment);

 private:
  void wait(Lease& lease, Bytes bytes, Bytes keep_free, const std::function<void()>& wake);

  const std::shared_ptr<Ledger> ledger_;
  const Bytes decoder_bytes_;
  const Bytes window_bytes_;
  Lease decoder_;
  Lease transcript_;
  std::unique_ptr<Lease> next_window_;
  std::shared_ptr<std::atomic<bool>> granted_;  // of the latest wait
};

}  // namespace quire::tasks
