#include "tasks/asr/spoken_language.h"

#include <algorithm>
#include <cmath>

namespace quire::tasks {
namespace {

// In natural logarithms of odds: a language must be 20 times as likely as the present one to replace it.
constexpr float kPriceOfChange = 3;
constexpr float kPriceOfSuspectedChange = 1;
// The model is never as sure as it says.
constexpr float kLeastLanguageProbability = 0.002F;
// In frames of speech. Evidence from less than the first counts for less.
constexpr float kFullEvidence = 250;
constexpr int kShortestUtterance = 120;

float merit_of(const LanguageEvidence& evidence, const std::string& language) {
  const float weight = std::clamp(static_cast<float>(evidence.frames) / kFullEvidence, 0.01F, 1.0F);
  return weight * std::log(evidence.probabilities.at(language) + kLeastLanguageProbability);
}

// One step of Viterbi's search.
struct LanguagePath {
  float merit = 0;
  std::vector<const std::string*> languages;  // [utterance]
};

}  // namespace

std::map<std::string, float> language_probabilities(const SpeechFormat& format, std::span<const std::string> possible,
                                                    Scores& scores) {
  std::map<std::string, float> values;
  for (const auto& [code, token] : format.languages) {
    if (!possible.empty() && std::ranges::count(possible, code) == 0) continue;
    scores.refine(token);
    values[code] = scores.values()[token];
  }
  const float highest = std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })->second;
  float total = 0;
  for (auto& [code, value] : values) {
    value = std::exp(value - highest);
    total += value;
  }
  for (auto& [code, value] : values) value /= total;
  return values;
}

std::string choose_language(const LanguageEvidence& evidence, const std::optional<std::string>& previous,
                            const std::optional<std::string>& suspected) {
  const auto merit = [&](const auto& entry) {
    const float price = entry.first == suspected ? kPriceOfSuspectedChange : kPriceOfChange;
    return merit_of(evidence, entry.first) - (previous && entry.first != previous ? price : 0);
  };
  return std::ranges::max_element(evidence.probabilities, {}, merit)->first;
}

std::vector<audio::FrameRange> utterances_of(const audio::Activity& activity) {
  std::vector<audio::FrameRange> utterances = activity.speech();
  const auto speech_in = [&](audio::FrameRange range) { return activity.speech_frames(range); };
  while (utterances.size() > 1) {
    auto shortest = std::ranges::min_element(utterances, {}, speech_in);
    if (speech_in(*shortest) >= kShortestUtterance) break;
    const bool joins_earlier =
        shortest + 1 == utterances.end() ||
        (shortest != utterances.begin() && shortest->start - shortest[-1].end < shortest[1].start - shortest->end);
    if (joins_earlier) --shortest;
    shortest->end = shortest[1].end;
    utterances.erase(shortest + 1);
  }
  return utterances;
}

std::vector<LanguageSpan> language_spans(std::span<const audio::FrameRange> utterances,
                                         std::span<const LanguageEvidence> evidence) {
  if (utterances.empty()) return {};
  std::vector<LanguagePath> paths(evidence.front().probabilities.size());  // by the language that each ends in
  const auto best_path = [&] { return *std::ranges::max_element(paths, {}, &LanguagePath::merit); };
  for (const LanguageEvidence& heard : evidence) {
    LanguagePath changing = best_path();
    changing.merit -= kPriceOfChange;
    auto path = paths.begin();
    for (const auto& [language, probability] : heard.probabilities) {
      if (changing.merit > path->merit) *path = changing;
      path->merit += merit_of(heard, language);
      path->languages.push_back(&language);
      ++path;
    }
  }
  const LanguagePath best = best_path();
  std::vector<LanguageSpan> spans;
  for (std::size_t at = 0; at < utterances.size(); ++at) {
    if (spans.empty() || spans.back().language != *best.languages[at]) spans.push_back({utterances[at], *best.languages[at]});
    spans.back().frames.end = utterances[at].end;
  }
  return spans;
}

}  // namespace quire::tasks
