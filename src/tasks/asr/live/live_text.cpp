#include "tasks/asr/live/live_text.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace quire::tasks {
namespace {

// All in seconds.
constexpr double kLongestPass = 25;
constexpr double kMostHeld = 30;
constexpr double kDetectorStep = 0.1;
constexpr double kPhrasePause = 1.5;
// What a pass hears before a phrase and after its speech, where the detector may have missed a soft sound.
constexpr double kLeadIn = 0.8;
constexpr double kLeadOut = 0.5;
// The language of less audio than this is a guess.
constexpr double kLanguageEvidence = 1.5;
// The window keeps this much of the committed words, or the second when it must catch up. If no word comes, it keeps
// the third.
constexpr double kLeftContext = 9;
constexpr double kOverdueContext = 3;
constexpr double kMostWordless = 15;
// It slides by at least the first, and may keep up to the second more, to start in a pause.
constexpr double kLeastSlide = 2;
constexpr double kPauseSearch = 4;

constexpr double kForEver = std::numeric_limits<double>::infinity();

}  // namespace

LiveText::LiveText(int rate, const LivePace& pace, audio::VadModel model, float speech_threshold)
    : rate_(rate),
      pace_(pace),
      detector_(rate, {.threshold = speech_threshold, .silence_ms = static_cast<int>(pace.pause * 1000)},
                std::move(model)) {}

std::int64_t LiveText::sample_at(double seconds) const { return std::llround(seconds * rate_); }

std::size_t LiveText::room() const { return std::max<std::int64_t>(0, sample_at(kMostHeld) - std::ssize(samples_)); }

// Stops at a full window and at a long pause, so that no pass goes beyond either.
void LiveText::detect_speech() {
  while (!is_in_long_pause()) {
    const std::int64_t held = std::min<std::int64_t>(std::ssize(samples_), sample_at(kLongestPass));
    const std::int64_t count = std::min(first_ + held - detected_, sample_at(kDetectorStep));
    if (count <= 0) return;
    const auto step = samples_.begin() + (detected_ - first_);
    for (const audio::TurnEdge& edge : detector_.feed(std::vector(step, step + count))) note_edge(edge);
    detected_ += count;
    if (speech_.empty()) drop_before(seconds_at(detected_) - kLeadIn);
  }
}

void LiveText::note_edge(const audio::TurnEdge& edge) {
  const double at = seconds_at(edge.sample);
  if (edge.kind == audio::TurnEdge::Kind::stopped) {
    speech_.back().end = at;
    next_pass_at_ = at;
    return;
  }
  if (speech_.empty()) phrase_start_ = at;
  if (!has_unheard_speech_) next_pass_at_ = at + pace_.interval;
  speech_.push_back({at});
  has_unheard_speech_ = true;
}

bool LiveText::is_in_long_pause() const {
  return !speech_.empty() && seconds_at(detected_) - speech_.back().end.value_or(kForEver) >= kPhrasePause;
}

std::optional<std::string> LiveText::end_phrase_at_pause() {
  detect_speech();
  if (has_unheard_speech_ || !is_in_long_pause()) return std::nullopt;
  return end_phrase();
}

std::string LiveText::end_phrase() {
  speech_.clear();
  drop_before(seconds_at(detected_) - kLeadIn);
  return agreement_.end_phrase();
}

std::optional<LivePass> LiveText::next_pass() {
  detect_speech();
  const bool overdue = std::ssize(samples_) >= sample_at(kLongestPass);
  if (!has_unheard_speech_ || (!overdue && seconds() < next_pass_at_)) return std::nullopt;
  const std::optional<double> speech_end = speech_.back().end;
  return LivePass{.start = seconds_at(first_),
                  .end = std::min(seconds_at(detected_), speech_end.value_or(kForEver) + kLeadOut),
                  .pause_at = speech_end ? std::optional(*speech_end + pace_.pause / 2) : std::nullopt,
                  .overdue = overdue};
}

// Without text so far, the model is not left to the detector's word that nothing was said.
std::optional<LivePass> LiveText::last_pass() {
  if (has_text()) detect_speech();
  const bool is_all_heard = has_text() && !has_unheard_speech_ && detected_ == first_ + std::ssize(samples_);
  if (is_all_heard || samples_.empty()) return std::nullopt;
  return LivePass{.start = seconds_at(first_), .end = seconds(), .pause_at = kForEver};
}

audio::Clip LiveText::audio_of(const LivePass& pass) const {
  const auto at = [&](double seconds) { return samples_.begin() + (sample_at(seconds) - first_); };
  return {rate_, {at(pass.start), at(pass.end)}};
}

std::optional<std::string> LiveText::take(const LivePass& pass, const Transcript& transcript) {
  // The hold runs to the present, so a slow model needs fewer passes to agree and is no later for it.
  SafeWords safe{.pass_end = pass.end,
                 .agreed_since = seconds() - pace_.hold,
                 .sure_by = pass.end - pace_.age,
                 .pause_at = pass.pause_at};
  const bool is_new_language = !has_text() || transcript.language != language();
  if (is_new_language && pass.end - phrase_start_ < kLanguageEvidence) safe = {pass.end, -kForEver, -kForEver};
  const double before = agreement_.committed_until().value_or(pass.start);
  std::optional<std::string> piece = agreement_.take(live_words(transcript, pass.start), safe);
  if (!piece) {
    plan_retry(pass);
    return std::nullopt;
  }
  if (!transcript.text.empty() && !transcript.language.empty()) {
    seconds_by_language_[transcript.language] += agreement_.committed_until().value_or(before) - before;
  }
  has_unheard_speech_ = !pass.pause_at;
  next_pass_at_ = pass.end + pace_.interval;
  slide_window(pass);
  return piece;
}

// While speech goes on, the next pass differs by its end. Otherwise it is made to differ by its start: it has no
// committed words, and so it cannot fail in turn.
void LiveText::plan_retry(const LivePass& pass) {
  has_unheard_speech_ = true;
  if (!pass.pause_at && !pass.overdue) return skip_pass();
  drop_before(std::min(agreement_.committed_until().value_or(pass.start), pass.end));
  agreement_.forget_before(kForEver);
}

// A model starts best where a speaker does, so the window's start is put in the longest pause that is near.
void LiveText::slide_window(const LivePass& pass) {
  const double context = pass.overdue ? kOverdueContext : kLeftContext;
  const double latest = std::max(agreement_.committed_until().value_or(-kForEver) - context, pass.end - kMostWordless);
  if (latest - kPauseSearch - pass.start < kLeastSlide) return;
  double start = std::max(agreement_.word_start_at(latest), latest - kPauseSearch);
  double longest_pause = 0;
  for (std::size_t at = 1; at < speech_.size(); ++at) {
    const double pause = speech_[at].start - speech_[at - 1].end.value_or(0);
    const double middle = speech_[at].start - pause / 2;
    if (pause <= longest_pause || middle > latest || middle < latest - kPauseSearch) continue;
    longest_pause = pause;
    start = middle;
  }
  drop_before(start);
  agreement_.forget_before(start);
  while (speech_.size() > 1 && speech_.front().end < start) speech_.pop_front();
}

void LiveText::drop_before(double seconds) {
  const std::int64_t count = std::max<std::int64_t>(0, sample_at(seconds) - first_);
  samples_.erase(samples_.begin(), samples_.begin() + count);
  first_ += count;
}

std::string LiveText::language() const {
  const auto most = std::ranges::max_element(seconds_by_language_, {}, [](const auto& entry) { return entry.second; });
  return most == seconds_by_language_.end() ? "" : most->first;
}

}  // namespace quire::tasks
