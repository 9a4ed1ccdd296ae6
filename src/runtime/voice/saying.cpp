#include "runtime/voice/saying.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "models/vits/utterance.h"
#include "runtime/voice/phoneme_ids.h"

namespace quire::runtime {
namespace {

// Multiplications for each thread: some milliseconds, so that a stream beside the voice hardly waits.
constexpr double kVoiceStageCost = 2.5e8;

class ProgramPolicy final : public VoicePolicy {
 public:
  ProgramPolicy(models::SignalProgram program, int threads)
      : program_(std::move(program)), stages_(1 + static_cast<int>(program_.cost() / (kVoiceStageCost * threads))) {}

  int stages() const { return stages_; }
  std::future<batch::Ending> ending() { return ending_.get_future(); }

  void run_stage(const models::SignalMachine& machine, int stage) override {
    program_.run_stage(machine, stage, stages_);
  }
  void finish(const batch::Ending& ending) override { ending_.set_value(ending); }

 private:
  const models::SignalProgram program_;
  const int stages_;
  std::promise<batch::Ending> ending_;
};

// It returns only once the engine is done with the program, and so with all that the program refers to.
void run_program(const VoiceModel& voice, batch::Request& request, models::SignalProgram program) {
  const auto policy = std::make_shared<ProgramPolicy>(std::move(program), voice.threads);
  std::future<batch::Ending> future = policy->ending();
  request.submit({{.model = voice.index, .encoder_stages = policy->stages(), .policy = policy}});
  const batch::Ending ending = future.get();
  if (ending.error) throw Error(*ending.error);
  if (ending.cause != batch::Ending::Cause::done) fail(Fault::unavailable, "the sentence was cancelled");
}

// FNV-1a. Sentences differ in their noise, and a sentence never differs from itself.
std::uint64_t seed_of(const Tokens& ids) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const Token id : ids) hash = (hash ^ id) * 0x100000001b3;
  return hash;
}

}  // namespace

audio::Clip say_phonemes(const VoiceModel& voice, batch::Engine& engine, std::string_view phonemes, int most_seconds,
                         const std::stop_token& stop, const PassageSink& listener) {
  const execution::PiperSettings& settings = voice.settings;
  const models::Vits& network = voice.network;
  const std::shared_ptr<batch::Request> request = engine.open_continuation();
  const std::stop_callback cancel(stop, [&request] { request->cancel(); });

  int passage = listener ? models::window_frames(network) : models::passage_frames(network);
  audio::Clip whole{settings.sample_rate};
  for (const Tokens& ids : utterance_ids(settings, phonemes, voice.context)) {
    models::VitsUtterance utterance{
        .ids = ids,
        .scales = {settings.noise_scale, settings.length_scale, settings.duration_noise_scale},
        .seed = seed_of(ids)};
    run_program(voice, *request, models::text_program(network, utterance));
    const std::int64_t samples =
        std::ssize(whole.samples) + std::int64_t{utterance.frames()} * network.decoder.samples_per_frame;
    if (samples > std::int64_t{most_seconds} * whole.rate)
      reject("one sentence would take more than {} s to say", most_seconds);
    whole.samples.reserve(samples);

    std::vector<float> sound;
    for (models::RowSpan frames; frames.end < utterance.frames();) {
      frames = {frames.end, std::min(frames.end + passage, utterance.frames())};
      passage = std::min(2 * passage, models::passage_frames(network));
      run_program(voice, *request, models::sound_program(network, utterance, frames, sound));
      if (std::ranges::any_of(sound, [](float sample) { return std::isnan(sample); }))
        fail(Fault::internal, "the voice gave a sample that is not a number");
      const audio::Clip clip = audio::to_clip(sound, whole.rate);
      append(whole, clip);
      if (listener) listener(clip);
    }
  }
  return whole;
}

}  // namespace quire::runtime
