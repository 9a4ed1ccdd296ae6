#include "tasks/asr/window/coverage.h"

#include <algorithm>
#include <cctype>

#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/window/token_rules.h"

namespace quire::tasks {
namespace {

using audio::FrameRange;

// All in frames.
// How far a word reaches beyond its anchor, and a phrase beyond its timestamps.
constexpr int kWordReach = 35;
constexpr int kDigitReach = 25;
// The least speech that counts as missed: as a stretch by itself, and as the rest of one that has words.
constexpr int kLeastMissedAlone = 35;
constexpr int kLeastMissedRest = 100;
constexpr int kMissedMargin = 30;
// What is missed on the two sides of a longer pause is decoded apart.
constexpr int kLongestJoinedPause = 200;
// Whisper may take a pause this long for the end, and still stretch its timestamp over what follows.
constexpr int kDoubtfulPause = 60;
// In UTF-8, speech in any language gives more than this for each second.
constexpr int kLeastBytesPerSecond = 10;

// A number in digits takes far longer to say than its few tokens show, and people pause within it.
FrameRange covered_by(const TimedWord& word) {
  constexpr std::ptrdiff_t kMostDigitsInToken = 4;
  const auto digits = std::ranges::count_if(word.text, [](unsigned char letter) { return std::isdigit(letter); });
  return word.anchor.widened(kWordReach + kDigitReach * static_cast<int>(std::min(digits, kMostDigitsInToken)));
}

std::vector<FrameRange> covered_ranges(const WindowReading& reading) {
  std::vector<FrameRange> covered;
  for (const Phrase& phrase : reading.phrases) {
    if (phrase.words.empty()) covered.push_back(phrase.frames.widened(kWordReach));
    for (const TimedWord& word : phrase.words) covered.push_back(covered_by(word));
  }
  std::ranges::sort(covered, {}, &FrameRange::start);
  return covered;
}

// The margin takes at most half of a pause beside it.
FrameRange with_margin(const audio::Activity& activity, FrameRange missed) {
  FrameRange wide = missed;
  for (const FrameRange pause : activity.pauses()) {
    const bool at_edge = pause.start == 0 || pause.end == activity.frames();
    const int margin = std::min(kMissedMargin, at_edge ? pause.length() : pause.length() / 2);
    if (pause.end == missed.start) wide.start -= margin;
    if (pause.start == missed.end) wide.end += margin;
  }
  return wide;
}

void add_missed(const audio::Activity& activity, FrameRange gap, std::vector<FrameRange>& missed) {
  const std::size_t before = missed.size();
  for (const FrameRange stretch : activity.speech()) {
    const FrameRange rest = stretch.within(gap);
    const bool alone = stretch.length() - rest.length() < kWordReach / 2;
    if (rest.length() < (alone ? kLeastMissedAlone : kLeastMissedRest)) continue;
    // An edge that is nearly the stretch's own becomes that.
    const FrameRange range{rest.start - stretch.start < kWordReach / 2 ? stretch.start : rest.start,
                           stretch.end - rest.end < kWordReach / 2 ? stretch.end : rest.end};
    if (missed.size() == before || range.start - missed.back().end > kLongestJoinedPause) missed.push_back(range);
    missed.back().end = range.end;
  }
}

}  // namespace

std::vector<FrameRange> missed_speech(const audio::Activity& activity, const WindowReading& reading) {
  std::vector<FrameRange> missed;
  int reached = 0;
  for (const FrameRange covered : covered_ranges(reading)) {
    add_missed(activity, {reached, covered.start}, missed);
    reached = std::max(reached, covered.end);
  }
  add_missed(activity, {reached, reading.end}, missed);
  for (FrameRange& range : missed) range = with_margin(activity, range).within({0, reading.end});
  return missed;
}

bool lies_on_speech(const audio::Activity& activity, const Phrase& phrase) {
  const std::vector<FrameRange> lulls = activity.lulls();
  const auto is_voiced = [&](FrameRange frames) {
    frames = frames.within(activity.whole());
    return std::ranges::none_of(lulls, [&](FrameRange lull) { return frames.within(lull) == frames; });
  };
  if (phrase.words.empty()) return is_voiced(phrase.frames);
  const auto on_speech = [&](const TimedWord& word) { return is_voiced(word.anchor.widened(kWordReach)); };
  return 3 * std::ranges::count_if(phrase.words, on_speech) > std::ssize(phrase.words);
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
