#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "audio/alignment.h"
#include "tasks/asr/speech_reading.h"

namespace quire::tasks {

// Words end at spaces. In scripts that have none they end with each token that completes a character.
std::vector<WordSpan> split_words(std::span<const std::string_view> token_bytes);

// Gives each phrase its words. Their times come from the first path and their anchors from the second, each with a row
// for every text token and one for the end.
void time_words(const ServedModel& model, const audio::Activity& activity, std::span<const audio::AlignedRow> timing,
                std::span<const audio::AlignedRow> anchoring, std::vector<Phrase>& phrases);

// Divides each phrase between any two words that are `apart`.
void divide_phrases(const SpeechFormat& format, std::vector<Phrase>& phrases,
                    const std::function<bool(const TimedWord&, const TimedWord&)>& apart);

}  // namespace quire::tasks
