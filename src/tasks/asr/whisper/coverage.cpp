#include "tasks/asr/whisper/coverage.h"

#include <algorithm>

#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/missed_speech.h"
#include "tasks/asr/whisper/token_rules.h"

namespace quire::tasks {
namespace {

using audio::FrameRange;

// All in frames.
// Whisper may take a pause this long for the end, and still stretch its timestamp over what follows.
constexpr int kDoubtfulPause = 60;
// In UTF-8, speech in any language gives more than this for each second.
constexpr int kLeastBytesPerSecond = 10;

std::vector<FrameRange> covered_ranges(const WindowReading& reading) {
  std::vector<FrameRange> covered;
  for (const Phrase& phrase : reading.phrases) {
    if (phrase.words.empty()) covered.push_back(phrase.frames.widened(kWordReach));
    for (const TimedWord& word : phrase.words) covered.push_back(covered_by(word));
  }
  return covered;
}

}  // namespace

std::vector<FrameRange> missed_speech(const audio::Activity& activity, const WindowReading& reading) {
  return speech_outside(activity, covered_ranges(reading), reading.end);
}

bool lies_on_speech(const audio::Activity& activity, const Phrase& phrase) {
  return phrase.words.empty() ? is_voiced(activity, phrase.frames) : are_voiced(activity, phrase.words);
}

bool is_guessed(const runtime::WhisperFormat& format, const Phrase& phrase) {
  // A word or two may be a rare name.
  constexpr std::size_t kLeastTokens = 4;
  const std::size_t tokens = text_tokens(format, phrase.tokens).size();
  return tokens >= kLeastTokens && phrase.logprob < kUnsureLogprob * static_cast<float>(tokens);
}

bool is_in_doubt(const runtime::WhisperModel& model, const audio::Activity& activity, const WindowReading& reading) {
  const std::vector<FrameRange> pauses = activity.pauses();
  const auto doubtful = [&](const Phrase& phrase) {
    const FrameRange spoken = activity.spoken_part(phrase.frames);
    const auto divides = [&](FrameRange pause) { return pause.within(spoken).length() >= kDoubtfulPause; };
    const auto bytes = std::ssize(model.tokenizer.decode(text_tokens(model.format, phrase.tokens), false));
    const int speech = activity.speech_frames(spoken);
    return is_guessed(model.format, phrase) || 4 * speech < std::min(phrase.frames.length(), audio::kFramesPerSecond) ||
           std::ranges::any_of(pauses, divides) ||
           bytes * audio::kFramesPerSecond < kLeastBytesPerSecond * (speech - kLeastMissedRest / 2);
  };
  return std::ranges::any_of(reading.phrases, doubtful) || !missed_speech(activity, reading).empty();
}

}  // namespace quire::tasks
