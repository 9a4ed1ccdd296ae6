#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tasks/asr/whisper/reading.h"

namespace quire::tasks {

// Gives each phrase its words. `anchors` and `starts` have a frame for every text token and one for the end. Without
// `starts`, a word's time is roughly that of its anchor.
void time_words(const runtime::WhisperModel& model, const audio::Activity& activity, std::span<const int> anchors,
                std::span<const int> starts, std::vector<Phrase>& phrases);

// Divides each phrase between any two words that are `apart`.
void divide_phrases(const runtime::WhisperFormat& format, std::vector<Phrase>& phrases,
                    const std::function<bool(const TimedWord&, const TimedWord&)>& apart);

}  // namespace quire::tasks
