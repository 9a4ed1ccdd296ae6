#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "audio/vad/activity.h"
#include "runtime/whisper/whisper_model.h"

// Following the language of a recording. A change has a price, which a short or doubtful utterance cannot pay.
namespace quire::tasks {

// What Whisper makes of the language of some audio.
struct LanguageEvidence {
  std::map<std::string, float> probabilities;  // by code, of the languages that it may be in
  int frames = 0;                              // of speech
};

struct LanguageSpan {
  audio::FrameRange frames;
  std::string language;
};

// From the scores of the token after the start token. No `possible` languages means all.
std::map<std::string, float> language_probabilities(const runtime::WhisperFormat& format,
                                                    std::span<const std::string> possible, sampling::Scores& scores);
// What that needs of the scores after the start token, with what the chance of no speech needs.
sampling::ScoreNeeds needs_of_start(const runtime::WhisperFormat& format);

// The map must not be empty.
float highest_of(const std::map<std::string, float>& by_language);

// `previous` is the language so far. A change to `suspected`, for which there is other evidence, costs less.
std::string choose_language(const LanguageEvidence& evidence, const std::optional<std::string>& previous,
                            const std::optional<std::string>& suspected = std::nullopt);

// Joins the evidence of a window's utterances and, last, its own. Heard whole, a window may follow one short utterance,
// or what is not speech at all.
LanguageEvidence joint_evidence(std::span<const LanguageEvidence> parts);

// A window's speech, divided at pauses into utterances that are long enough to show a language.
std::vector<audio::FrameRange> utterances_of(const audio::Activity& activity);

// The encoder's blocks through which to hear one utterance's language, as WindowPolicy::focus() gives them.
std::vector<int> blocks_for_language(const audio::Activity& activity, audio::FrameRange utterance);

// The likeliest languages of the utterances, with neighbours of one language joined.
std::vector<LanguageSpan> language_spans(std::span<const audio::FrameRange> utterances,
                                         std::span<const LanguageEvidence> evidence);

}  // namespace quire::tasks
