#include "tasks/asr/recording_memory.h"

#include <algorithm>
#include <cmath>

#include "audio/channels/channel_reader.h"
#include "audio/channels/downmix.h"
#include "audio/codec/header_memory.h"
#include "base/arithmetic.h"
#include "runtime/service.h"
#include "tasks/asr/recogniser.h"

namespace quire::tasks {
namespace {

constexpr Bytes kWindowSampleBytes = audio::kWindowSamples * sizeof(float);
// FFmpeg's contexts, and the samples that are not yet cut into a window.
constexpr Bytes kDecoderBytes = kMiB + kWindowSampleBytes;
// A recording that claims to be no longer is over soon enough to hold its memory throughout, and so does not queue
// behind long ones.
constexpr double kShortSeconds = 120;

struct TrackOutline {
  std::size_t channels;
  std::optional<double> claimed_seconds;
};

TrackOutline read_first_frame(const audio::Track& track) {
  audio::AudioDecoder decoder(track);
  const std::size_t channels = decoder.read(1).size();
  return {std::max<std::size_t>(channels, 1), decoder.claimed_seconds()};
}

}  // namespace

Bytes window_bytes(const runtime::AsrModel& model, const TranscriptionOptions& options, std::size_t samples) {
  return samples * sizeof(float) + decoding_bytes(model, options, samples);
}

Bytes transcription_bytes(const runtime::AsrModel& model, const TranscriptionOptions& options) {
  return kDecoderBytes + options.windows_in_flight * window_bytes(model, options);
}

Bytes hearing_bytes(const runtime::AsrModel& model, const audio::Clip& clip, bool word_timestamps) {
  const auto resampled = static_cast<std::size_t>(std::ceil(clip.seconds() * audio::kAsrRate));
  const Bytes source = resampled * sizeof(float);
  const Bytes windows =
      std::min<Bytes>(divide_up(resampled, audio::kWindowSamples), TranscriptionOptions{}.windows_in_flight);
  const Bytes working = kWindowSampleBytes + windows * window_bytes(model, {.word_timestamps = word_timestamps},
                                                                    std::min(resampled, audio::kWindowSamples));
  return source + std::max<Bytes>(clip.samples.size() * sizeof(float), working);
}

void fit_to_allowance(const runtime::AsrModel& model, TranscriptionOptions& options, Bytes allowance) {
  while (options.windows_in_flight > 1 && transcription_bytes(model, options) > allowance / 4) {
    --options.windows_in_flight;
  }
}

std::unique_ptr<Tracks> tracks_of(const runtime::Service& service, const audio::Track& track,
                                  const TranscriptionOptions& options) {
  if (options.diarize) return speaker_tracks(track, service.vad_model());
  return one_track(audio::downmix(track, service.vad_model()));
}

MeasuredRecording measure_recording(const runtime::Service& service, const runtime::AsrModel& model,
                                    const audio::Track& track, TranscriptionOptions& options, const Reserver& reserve) {
  const Ledger& ledger = *service.ledger();
  const Bytes largest = ledger.largest_lease(Account::requests);
  // A header may be as large as the whole allowance. Such a file leases this much, so that it is read alone while
  // small requests go on.
  const Bytes most_leased = largest / 4 * 3;
  Bytes reserved = 0;
  const auto reserve_up_to_most = [&](Bytes more) {
    const Bytes leased = std::min(more, most_leased - reserved);
    reserve(leased);
    reserved += leased;
  };
  reserve_up_to_most(kDecoderBytes);
  const Bytes index = audio::header_memory(track.recording, service.request_allowance(), reserve_up_to_most);
  const auto [channels, claimed] = read_first_frame(track);
  const Bytes mixing = (channels - 1) * audio::kBytesPerChannel;
  reserve_up_to_most(mixing);
  const Bytes header = index + mixing;

  // A longer one is decoded from its start again, so its first window is not read here.
  const bool may_be_one_window = claimed.value_or(0) <= audio::seconds_of(audio::kWindowSamples);
  if (may_be_one_window && !options.diarize) {
    const std::unique_ptr<audio::Source> source = audio::downmix(track, service.vad_model());
    audio::Samples start;
    start.reserve(audio::kWindowSamples + 1);
    source->read(audio::kWindowSamples + 1, start);
    if (start.size() <= audio::kWindowSamples) {
      start.shrink_to_fit();
      // The source and the cutter each have a copy.
      const Bytes cost = 2 * start.size() * sizeof(float) + window_bytes(model, options, start.size());
      return {.tracks = one_track(audio::memory_source(std::move(start), source->warnings())), .cost = cost};
    }
  }
  const bool is_long = may_be_one_window || claimed > kShortSeconds;  // in the first case, its header is no guide
  const bool has_room = kDecoderBytes + header <= ledger.largest_lease(Account::recordings);
  if (is_long && has_room && window_bytes(model, options) <= largest) {
    options.decoder_lease = kDecoderBytes + header;
    return {.tracks = tracks_of(service, track, options)};
  }
  fit_to_allowance(model, options, largest);
  const Bytes working = transcription_bytes(model, options);
  const Bytes cost = std::max(working, std::min(working + header, most_leased));
  return {.tracks = tracks_of(service, track, options), .cost = cost};
}

RecordingLeases::RecordingLeases(std::shared_ptr<Ledger> ledger, Bytes decoder_bytes, Bytes window_bytes)
    : ledger_(std::move(ledger)),
      decoder_bytes_(decoder_bytes),
      window_bytes_(window_bytes),
      decoder_(ledger_, Account::recordings),
      transcript_(ledger_, Account::recordings) {}

void RecordingLeases::wait(Lease& lease, Bytes bytes, Bytes keep_free, const std::function<void()>& wake) {
  granted_ = std::make_shared<std::atomic<bool>>(false);
  const auto note = [granted = granted_, wake] {
    *granted = true;
    wake();
  };
  lease.wait_for(bytes, note, keep_free);
}

std::unique_ptr<Lease> RecordingLeases::take_window(const std::function<void()>& wake) {
  if (!granted_) wait(decoder_, decoder_bytes_, 0, wake);
  if (waiting()) return nullptr;
  if (!next_window_) {
    // Long recordings leave half of the rest to requests that will be over sooner.
    const Bytes keep_free = (ledger_->capacity(Account::requests) - window_bytes_) / 2;
    next_window_ = std::make_unique<Lease>(ledger_, Account::requests);
    wait(*next_window_, window_bytes_, keep_free, wake);
  }
  return waiting() ? nullptr : std::move(next_window_);
}

void RecordingLeases::record_transcript(const Segment& segment) {
  // The text is in the segment, its words and the whole, and the reply's JSON is several times each.
  constexpr Bytes kCopies = 8;
  const Bytes bytes = sizeof(Segment) + segment.text.size() + segment.words.size() * sizeof(Word);
  transcript_.record(transcript_.size() + kCopies * bytes);
}

}  // namespace quire::tasks
