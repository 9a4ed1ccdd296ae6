#include "tasks/asr/whisper/word_times.h"

#include <algorithm>

#include "runtime/whisper/whisper_model.h"

namespace quire::tasks {
namespace {

// The alignment is the finer, but only the anchor is to be trusted beside audio that the model passed over.
audio::FrameRange frames_of_word(audio::FrameRange anchor, audio::FrameRange aligned) {
  // In frames.
  constexpr int kLongestReach = 60;
  constexpr int kUsualLead = 15;
  constexpr int kUsualTail = 25;
  const audio::FrameRange near = aligned.within(anchor.widened(kLongestReach));
  return near.length() >= 0 ? near : audio::FrameRange{anchor.start - kUsualLead, anchor.end + kUsualTail};
}

void fit_to_words(Phrase& phrase) {
  phrase.frames = {phrase.words.front().frames.start, phrase.words.back().frames.end};
}

// Takes the words from `first` on out of the phrase, with their tokens.
Phrase split_off(const runtime::WhisperFormat& format, Phrase& phrase, std::size_t first) {
  const int text_before = phrase.words[first].begin;
  auto token = phrase.tokens.begin();
  for (int passed = 0; passed < text_before; ++token) passed += *token < format.special.end ? 1 : 0;
  Phrase rest{.tokens = {token, phrase.tokens.end()},
              .words = {phrase.words.begin() + static_cast<std::ptrdiff_t>(first), phrase.words.end()}};
  phrase.tokens.erase(token, phrase.tokens.end());
  phrase.words.resize(first);
  for (TimedWord& word : rest.words) {
    for (int* index : {&word.begin, &word.first, &word.spoken_end}) *index -= text_before;
  }
  fit_to_words(phrase);
  fit_to_words(rest);
  return rest;
}

}  // namespace

void time_words(const runtime::WhisperModel& model, const audio::Activity& activity, std::span<const int> anchors,
                std::span<const int> starts, std::vector<Phrase>& phrases) {
  std::vector<TimedWord*> words;
  int offset = 0;
  for (Phrase& phrase : phrases) {
    for (const WordSpan& word : words_in(model, phrase.tokens)) {
      const audio::FrameRange anchor{anchors[offset + word.first], anchors[offset + word.spoken_end - 1]};
      const audio::FrameRange aligned =
          starts.empty() ? audio::FrameRange{0, -1}
                         : audio::FrameRange{starts[offset + word.first], starts[offset + word.spoken_end]};
      phrase.words.push_back({word, frames_of_word(anchor, aligned), anchor});
    }
    for (TimedWord& word : phrase.words) words.push_back(&word);
    offset += static_cast<int>(text_tokens(model.format, phrase.tokens).size());
  }
  fit_to_pauses(words, activity);
  int reached = 0;
  for (Phrase& phrase : phrases) {
    phrase.frames = {reached, reached};
    if (!phrase.words.empty()) fit_to_words(phrase);
    reached = phrase.frames.end;
  }
}

void divide_phrases(const runtime::WhisperFormat& format, std::vector<Phrase>& phrases,
                    const std::function<bool(const TimedWord&, const TimedWord&)>& apart) {
  for (auto phrase = phrases.begin(); phrase != phrases.end(); ++phrase) {
    const auto before = std::ranges::adjacent_find(phrase->words, apart);
    if (before == phrase->words.end()) continue;
    Phrase rest = split_off(format, *phrase, before + 1 - phrase->words.begin());
    phrase = phrases.insert(phrase + 1, std::move(rest)) - 1;
  }
}

}  // namespace quire::tasks
