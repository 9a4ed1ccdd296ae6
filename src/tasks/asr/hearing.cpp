#include "tasks/asr/hearing.h"

#include <chrono>

#include "audio/dsp/noise_reduction.h"
#include "audio/dsp/resampler.h"
#include "tasks/asr/transcription.h"

namespace quire::tasks {

std::shared_ptr<batch::Request> hear(runtime::Service& service, const runtime::AsrModel& model,
                                     const audio::Clip& question, const HearingOptions& options,
                                     std::function<void(Heard)> done, std::shared_ptr<batch::Request> request) {
  const auto start = std::chrono::steady_clock::now();
  audio::Samples samples = audio::resample(audio::to_floats(question.samples), question.rate, audio::kAsrRate);
  audio::reduce_noise(samples, options.noise_reduction_decibels);
  // Timestamps cost steps, and are needed only to carry on from one window to the next.
  const TranscriptionOptions transcription{.language = options.language,
                                           .languages = options.languages,
                                           .prompt = options.prompt,
                                           .keywords = options.keywords,
                                           .without_timestamps = samples.size() <= audio::kWindowSamples,
                                           .word_timestamps = options.word_timestamps};
  if (!request) request = service.engine().open_request();
  transcribe(service, model, request, one_track(audio::memory_source(std::move(samples))), transcription,
             [start, done = std::move(done)](TranscriptionEvent event) {
               if (!event.ending) return;
               const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
               Heard heard{std::move(event.transcript), event.ending->error, elapsed.count()};
               if (!heard.error && event.ending->cause != batch::Ending::Cause::done) {
                 heard.error = Error(Fault::unavailable, "the transcription was cancelled");
               }
               done(std::move(heard));
             });
  return request;
}

}  // namespace quire::tasks
