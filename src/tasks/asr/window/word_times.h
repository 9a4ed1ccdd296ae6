#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "tasks/asr/window/reading.h"

namespace quire::tasks {

// Words end at spaces. In scripts that have none they end with each token that completes a character.
std::vector<WordSpan> split_words(std::span<const std::string_view> token_bytes);

// Gives each phrase its words. `anchors` and `starts` have a frame for every text token and one for the end. Without
// `starts`, a word's time is roughly that of its anchor.
void time_words(const runtime::WhisperModel& model, const audio::Activity& activity, std::span<const int> anchors,
                std::span<const int> starts, std::vector<Phrase>& phrases);

// Divides each phrase between any two words that are `apart`.
void divide_phrases(const runtime::WhisperFormat& format, std::vector<Phrase>& phrases,
                    const std::function<bool(const TimedWord&, const TimedWord&)>& apart);

}  // namespace quire::tasks
