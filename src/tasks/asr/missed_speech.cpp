#include "tasks/asr/missed_speech.h"

#include <algorithm>
#include <cctype>

namespace quire::tasks {
namespace {

using audio::FrameRange;

// All in frames.
constexpr int kDigitReach = 25;
// The least speech that counts as missed, as a stretch by itself.
constexpr int kLeastMissedAlone = 35;
constexpr int kMissedMargin = 30;
// What is missed on the two sides of a longer pause is decoded apart.
constexpr int kLongestJoinedPause = 200;
constexpr int kLeastShortening = 50;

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

// A number in digits takes far longer to say than its few tokens show, and people pause within it.
FrameRange covered_by(const TimedWord& word) {
  constexpr std::ptrdiff_t kMostDigitsInToken = 4;
  const auto digits = std::ranges::count_if(word.text, [](unsigned char letter) { return std::isdigit(letter); });
  return word.anchor.widened(kWordReach + kDigitReach * static_cast<int>(std::min(digits, kMostDigitsInToken)));
}

std::vector<FrameRange> speech_outside(const audio::Activity& activity, std::vector<FrameRange> covered, int end) {
  std::ranges::sort(covered, {}, &FrameRange::start);
  std::vector<FrameRange> missed;
  int reached = 0;
  for (const FrameRange range : covered) {
    add_missed(activity, {reached, range.start}, missed);
    reached = std::max(reached, range.end);
  }
  add_missed(activity, {reached, end}, missed);
  for (FrameRange& range : missed) range = with_margin(activity, range).within({0, end});
  return missed;
}

bool is_much_shorter(FrameRange part, const audio::Activity& window) {
  return part.length() <= window.frames() - kLeastShortening;
}

bool is_voiced(const audio::Activity& activity, FrameRange frames) {
  frames = frames.within(activity.whole());
  return std::ranges::none_of(activity.lulls(), [&](FrameRange lull) { return frames.within(lull) == frames; });
}

bool are_voiced(const audio::Activity& activity, std::span<const TimedWord> words) {
  const auto on_speech = [&](const TimedWord& word) { return is_voiced(activity, word.anchor.widened(kWordReach)); };
  return 3 * std::ranges::count_if(words, on_speech) > std::ssize(words);
}

}  // namespace quire::tasks
