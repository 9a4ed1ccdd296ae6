#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>

#include "tasks/asr/live/live_words.h"

namespace quire::tasks {

// Which of a pass's new words are safe, in seconds of audio.
struct SafeWords {
  double pass_end;
  double agreed_since;                  // those that every pass has had, from an earlier one that ended by then
  double sure_by;                       // and all that end by then
  std::optional<double> pause_at = {};  // and all that begin before this pause
};

// Chooses the words to commit from passes over overlapping audio, by local agreement: a word is safe once passes in a
// row have it. Each pass decodes freely, so its new words are found by aligning it with those already committed.
class Agreement {
 public:
  // Commits the new words up to the first that is not safe, and gives their text. Empty if the pass lacks even the
  // committed words: it has failed, as a model's does now and then.
  std::optional<std::string> take(LiveWords heard, const SafeWords& safe);
  // Commits all that is left of the latest pass, and its closing punctuation. The next pass starts afresh.
  std::string end_phrase();

  bool has_text() const { return last_character_.has_value(); }
  // The end of the phrase's last committed word.
  std::optional<double> committed_until() const;
  // The start of the committed word that is being spoken at that time, or else the time itself.
  double word_start_at(double seconds) const;
  // Later passes will not hear the audio before this.
  void forget_before(double seconds);

 private:
  std::size_t count_committed(std::span<const LiveWord> words) const;
  void note_first_heard(std::span<LiveWord> words, double pass_end) const;
  void join_to_text(LiveWord& first) const;
  std::string commit(std::size_t count);

  std::deque<LiveWord> committed_;  // those that later passes will hear again
  LiveWords pending_;               // the rest of the latest pass
  std::optional<char32_t> last_character_;
};

}  // namespace quire::tasks
