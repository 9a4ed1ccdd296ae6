#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "audio/clip.h"
#include "audio/vad/turn_detector.h"
#include "tasks/asr/live/agreement.h"
#include "tasks/asr/live/live_pace.h"

namespace quire::tasks {

// The audio that one pass is to hear, in seconds from the first sample.
struct LivePass {
  double start = 0;
  double end = 0;
  // Set if the speech has paused, or the audio ended. No word that begins before this is cut short. A later one may be
  // the start of speech that the detector has yet to report.
  std::optional<double> pause_at;
  bool overdue = false;  // a whole window of audio is held
};

// Decides when a pass over arriving audio is due, what it hears, and which of its words are final. It has no model,
// thread or clock.
//
// Passes hear a window that slides over a phrase, which is speech up to a long pause. The window keeps a few seconds of
// committed words as context. Audio between phrases is dropped unheard.
class LiveText {
 public:
  LiveText(int rate, const LivePace& pace, audio::VadModel model, float speech_threshold = audio::kSpeechStarts);

  // The only call that may come between the planning of a pass and its take() or skip_pass().
  void append(std::span<const std::int16_t> samples) {
    samples_.insert(samples_.end(), samples.begin(), samples.end());
  }

  // The phrase's last text, once a long pause has followed it and it has all been heard.
  std::optional<std::string> end_phrase_at_pause();
  std::optional<LivePass> next_pass();
  // At the end of the audio, before end_phrase(). Empty if all the speech has been heard.
  std::optional<LivePass> last_pass();
  std::string end_phrase();

  audio::Clip audio_of(const LivePass& pass) const;
  // Gives the text that the pass makes final. Empty if the model failed on it, so that its speech is still to be heard.
  std::optional<std::string> take(const LivePass& pass, const Transcript& transcript);
  void skip_pass() { next_pass_at_ = seconds() + pace_.interval; }

  bool has_text() const { return agreement_.has_text(); }
  // Of most of the text.
  std::string language() const;
  double seconds() const { return seconds_at(first_ + std::ssize(samples_)); }
  std::size_t held_samples() const { return samples_.size(); }
  // More samples than these would only wait.
  std::size_t room() const;

 private:
  struct Speech {
    double start;
    std::optional<double> end;  // empty while it goes on
  };

  double seconds_at(std::int64_t sample) const { return static_cast<double>(sample) / rate_; }
  std::int64_t sample_at(double seconds) const;
  void detect_speech();
  void note_edge(const audio::TurnEdge& edge);
  bool is_in_long_pause() const;
  void plan_retry(const LivePass& pass);
  void slide_window(const LivePass& pass);
  void drop_before(double seconds);

  const int rate_;
  const LivePace pace_;
  audio::TurnDetector detector_;
  Agreement agreement_;
  std::deque<std::int16_t> samples_;
  std::int64_t first_ = 0;     // the position of samples_.front()
  std::int64_t detected_ = 0;  // the position up to which the detector has listened
  std::deque<Speech> speech_;  // of the phrase, within the window; none between phrases
  double phrase_start_ = 0;
  bool has_unheard_speech_ = false;
  double next_pass_at_ = 0;
  std::map<std::string, double> seconds_by_language_;
};

}  // namespace quire::tasks
