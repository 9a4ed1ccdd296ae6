#include "audio/vad/window_cutter.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace quire::audio {
namespace {

// All in frames.
// What is kept on each side of speech.
constexpr int kMargin = 50;
// Whisper cannot place its first word later than 1 s, so a longer silence before a window is passed over.
constexpr int kLongLead = 150;
// Over a longer sound Whisper invents words, or takes the speech for finished.
constexpr int kLongInterlude = 300;

std::size_t samples_in(int frames) { return static_cast<std::size_t>(frames) * kFrameSamples; }

// Where to end a full window: in a pause, and as late as a good one allows. Empty when its second half has none.
std::optional<int> cut_at_pause(const Activity& activity) {
  // A pause of a second likely ends a sentence. Each frame of pause up to that is worth this many frames of window.
  constexpr int kSentencePause = 100;
  constexpr int kWorthOfPause = 8;
  constexpr int kShortestPause = 6;
  std::optional<int> best;
  int best_score = 0;
  for (const FrameRange pause : activity.pauses()) {
    const int length = std::min(pause.length(), kSentencePause);
    const int cut = pause.end - std::min(length, kMargin) / 2;
    const int score = cut + kWorthOfPause * length;
    if (length < kShortestPause || cut < activity.frames() / 2 || score <= best_score) continue;
    best = cut;
    best_score = score;
  }
  return best;
}

bool is_interlude(const Activity& activity, FrameRange pause) {
  return activity.sound(pause.widened(-kMargin)).length() > kLongInterlude - 2 * kMargin;
}

// What to do with the audio ahead.
struct Cut {
  enum class Kind { pass_over, window, open_ended_window } kind;
  int frame;
};

Cut cut_before_speech(const Activity& activity, bool is_last) {
  const bool speech_follows = !activity.speech().empty();
  const int end = speech_follows ? activity.lulls().front().end - kMargin : activity.frames();
  const FrameRange sound = activity.sound({0, end});
  if (sound.length() == 0) return {Cut::Kind::pass_over, speech_follows || is_last ? end : end - kMargin};
  if (sound.start > kLongLead) return {Cut::Kind::pass_over, sound.start - kMargin};
  const bool runs_on = !speech_follows && !is_last && sound.end > end - kMargin;
  return {runs_on ? Cut::Kind::open_ended_window : Cut::Kind::window, end};
}

Cut choose_cut(const Activity& activity, bool is_first, bool is_last) {
  const std::vector<FrameRange> pauses = activity.lulls();
  if (activity.speech().empty() || is_interlude(activity, pauses.front())) return cut_before_speech(activity, is_last);
  const FrameRange sound = activity.sound({0, pauses.front().end - kMargin});
  const int lead = sound.length() > 0 ? sound.start : pauses.front().end;
  if (lead > kLongLead && !(is_first && is_last)) return {Cut::Kind::pass_over, lead - kMargin};
  for (const FrameRange pause : std::span(pauses).subspan(1)) {
    if (is_interlude(activity, pause)) return {Cut::Kind::window, pause.start + kMargin};
  }
  const std::optional<int> cut = is_last ? activity.frames() : cut_at_pause(activity);
  return {cut ? Cut::Kind::window : Cut::Kind::open_ended_window, cut.value_or(activity.frames())};
}

}  // namespace

double Window::seconds_at(int frame) const { return seconds_of(start + std::min(samples_in(frame), samples.size())); }

Window Window::part(FrameRange range) const {
  const std::size_t first = samples_in(range.start);
  const std::size_t end = std::min(samples_in(range.end), samples.size());
  return {start + first, storage, samples.subspan(first, end - first), activity.part(range)};
}

std::optional<Window> WindowCutter::next() {
  const Activity activity = look_ahead();
  const bool is_last = pending_.size() <= kWindowSamples;
  const Cut cut = choose_cut(activity, position_ == 0, is_last);
  std::optional<Window> window;
  if (cut.kind != Cut::Kind::pass_over) window = window_up_to(cut.frame, activity);
  if (cut.kind == Cut::Kind::open_ended_window) {
    window->open_ended = true;
    blocked_ = true;
  } else {
    drop(cut.frame);
  }
  ended_ = pending_.empty();
  if (ended_) pending_ = Samples();
  return window;
}

Activity WindowCutter::look_ahead() {
  // One sample more than a window tells whether this is the last.
  pending_.reserve(kWindowSamples + 1);
  const std::size_t known = pending_.size();
  source_->read(kWindowSamples + 1 - known, pending_);
  std::ranges::copy(detector_.feed(std::span(pending_).subspan(known)), std::back_inserter(probabilities_));

  const auto samples = std::span(pending_).first(std::min(pending_.size(), kWindowSamples));
  std::vector<float> by_frame(divide_up(samples.size(), kFrameSamples));
  for (int frame = 0; frame < std::ssize(by_frame) && !probabilities_.empty(); ++frame) {
    const std::size_t step = (position_ % kVadStepSamples + samples_in(frame)) / kVadStepSamples;
    by_frame[frame] = probabilities_[std::min(step, probabilities_.size() - 1)];
  }
  return {samples, by_frame};
}

Window WindowCutter::window_up_to(int frame, const Activity& activity) const {
  const auto samples = std::span(pending_).first(std::min(samples_in(frame), pending_.size()));
  const auto storage = std::make_shared<const Samples>(samples.begin(), samples.end());
  return {position_, storage, *storage, activity.part({0, frame})};
}

void WindowCutter::resume_at(int frame) {
  drop(frame);
  blocked_ = false;
}

void WindowCutter::drop(int frames) {
  const std::size_t samples = std::min(samples_in(frames), pending_.size());
  const std::size_t steps = (position_ % kVadStepSamples + samples) / kVadStepSamples;
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<std::ptrdiff_t>(samples));
  probabilities_.erase(probabilities_.begin(), probabilities_.begin() + static_cast<std::ptrdiff_t>(steps));
  position_ += samples;
}

}  // namespace quire::audio
