#include "cli/voice/recording.h"

#include <spdlog/spdlog.h>

#include <array>

#include "audio/dsp/cue.h"
#include "base/error.h"
#include "cli/io/files.h"

namespace quire::cli {
namespace {

constexpr int kLongestQuestionSeconds = 120;
constexpr int kWaitForSpeechSeconds = 10;

// Notes the onset, and says when the speaker has stopped.
class OnsetWatcher {
 public:
  OnsetWatcher(audio::TurnOptions turn, const audio::VadModel& model)
      : detector_(audio::kAsrRate, {turn.threshold, turn.silence_ms, audio::kCueEchoMs}, model) {}

  bool stops_in(std::span<const std::int16_t> samples, std::optional<double>& onset) {
    for (const audio::TurnEdge& edge : detector_.feed(samples)) {
      if (edge.kind == audio::TurnEdge::Kind::stopped) return true;
      onset = audio::seconds_of(edge.sample);
    }
    return false;
  }

 private:
  audio::TurnDetector detector_;
};

}  // namespace

RecordedQuestion record_question(const std::string& capture_device, audio::Playback& playback, VoiceConsole& console,
                                 audio::TurnOptions turn, const audio::VadModel& model) {
  // Opened before the tones and started right after them, so that nothing said at once is lost.
  audio::Capture capture(capture_device, audio::kAsrRate);
  console.watch_for_enter();
  playback.write(audio::cue_tones(playback.rate()).samples);
  playback.drain();
  capture.start();
  fmt::print(stderr, "Listening. Press Enter to stop.\n");

  RecordedQuestion question{{audio::kAsrRate}};
  OnsetWatcher watcher(turn, model);
  std::array<std::int16_t, audio::kAsrRate / 50> block{};
  while (!VoiceConsole::interrupted()) {
    capture.read(block);
    question.audio.samples.insert(question.audio.samples.end(), block.begin(), block.end());
    const double seconds = question.audio.seconds();
    if (watcher.stops_in(block, question.onset_seconds)) break;
    if (seconds * 1000 >= audio::kCueEchoMs && console.enter_pressed()) break;
    if (!question.onset_seconds && seconds >= kWaitForSpeechSeconds) break;
    if (seconds >= kLongestQuestionSeconds) {
      spdlog::warn("the recording was stopped at its limit of {} s", kLongestQuestionSeconds);
      break;
    }
  }
  question.ended = std::chrono::steady_clock::now();
  question.overruns = capture.overruns();
  if (question.overruns > 0) spdlog::warn("the sound card dropped samples {} times", question.overruns);
  return question;
}

RecordedQuestion load_question(const std::filesystem::path& path, audio::TurnOptions turn,
                               const audio::VadModel& model) {
  constexpr std::size_t kMostSamples = std::size_t{kLongestQuestionSeconds} * audio::kAsrRate;
  const audio::Samples samples = read_recording(path, kMostSamples + 1, model);
  if (samples.size() > kMostSamples)
    reject("{} is longer than a question's {} s", path.string(), kLongestQuestionSeconds);
  RecordedQuestion question{audio::to_clip(samples, audio::kAsrRate)};
  OnsetWatcher(turn, model).stops_in(question.audio.samples, question.onset_seconds);
  question.ended = std::chrono::steady_clock::now();
  return question;
}

}  // namespace quire::cli
