#include "tasks/asr/whisper/spoken_language.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quire::tasks {
namespace {

// An accent makes another language likely, but seldom makes the true one unlikely. So a language gains little from a
// probability above the first. The model is never as sure as it says, hence the second.
constexpr float kPlausibleLanguage = 0.25F;
constexpr float kLeastLanguageProbability = 0.002F;
constexpr float kClearProbability = 0.8F;
// In units of merit_of(). The first is paid when the present language's probability falls below about a tenth.
constexpr float kPriceOfChange = 1.2F;
constexpr float kPriceOfSuspectedChange = 0.6F;
// In frames of speech. Evidence from less than the first counts for less.
constexpr float kFullEvidence = 250;
constexpr int kShortestUtterance = 120;

// Noise, a breath or a few syllables give many languages a little each, and then the order among them means nothing.
float clarity_of(const LanguageEvidence& evidence) {
  return std::min(1.0F, highest_of(evidence.probabilities) / kClearProbability);
}

float weight_of(const LanguageEvidence& evidence) {
  const float fullness = std::clamp(static_cast<float>(evidence.frames) / kFullEvidence, 0.01F, 1.0F);
  return std::pow(fullness, 1.5F) * clarity_of(evidence);
}

float log_of(float probability) { return std::log(probability + kLeastLanguageProbability); }

float merit_of(float probability) {
  return log_of(std::min(probability, kPlausibleLanguage)) + log_of(probability) / 10;
}

void normalise(std::map<std::string, float>& odds) {
  float total = 0;
  for (const auto& [language, value] : odds) total += value;
  for (auto& [language, value] : odds) value /= total;
}

// A language changes between sentences, so the longer of two pauses is the likelier place.
float price_of_change_after(int pause_frames) {
  const float seconds = static_cast<float>(pause_frames) / audio::kFramesPerSecond;
  return kPriceOfChange + 0.8F * std::max(0.0F, 1 - seconds);
}

// For Viterbi's search.
struct LanguagePath {
  float merit = 0;
  std::vector<const std::string*> languages;  // [utterance]
};

}  // namespace

float highest_of(const std::map<std::string, float>& by_language) {
  return std::ranges::max_element(by_language, {}, [](const auto& entry) { return entry.second; })->second;
}

sampling::ScoreNeeds needs_of_start(const runtime::WhisperFormat& format) {
  sampling::ScoreNeeds needs{.named = {format.special.no_speech}};
  for (const auto& [code, token] : format.languages) needs.named.push_back(token);
  return needs;
}

std::map<std::string, float> language_probabilities(const runtime::WhisperFormat& format,
                                                    std::span<const std::string> possible, sampling::Scores& scores) {
  std::map<std::string, float> values;
  for (const auto& [code, token] : format.languages) {
    if (!possible.empty() && std::ranges::count(possible, code) == 0) continue;
    scores.refine(token);
    values[code] = scores.values()[token];
  }
  const float highest = highest_of(values);
  for (auto& [code, value] : values) value = std::exp(value - highest);
  normalise(values);
  return values;
}

std::string choose_language(const LanguageEvidence& evidence, const std::optional<std::string>& previous,
                            const std::optional<std::string>& suspected) {
  const float weight = weight_of(evidence);
  const auto merit = [&](const auto& entry) {
    const float price = entry.first == suspected ? kPriceOfSuspectedChange : kPriceOfChange;
    return weight * merit_of(entry.second) - (previous && entry.first != previous ? price : 0);
  };
  return std::ranges::max_element(evidence.probabilities, {}, merit)->first;
}

// A geometric mean, in which each counts by its length and its clarity.
LanguageEvidence joint_evidence(std::span<const LanguageEvidence> parts) {
  if (parts.size() == 1) return parts.front();
  const auto weight = [](const LanguageEvidence& part) { return static_cast<float>(part.frames) * clarity_of(part); };
  const float total = std::transform_reduce(parts.begin(), parts.end(), 0.0F, std::plus(), weight);
  LanguageEvidence joint{.frames = parts.back().frames};
  for (const LanguageEvidence& part : parts) {
    const float share = weight(part) / total;
    for (const auto& [language, probability] : part.probabilities)
      joint.probabilities[language] += share * log_of(probability);
  }
  for (auto& [language, value] : joint.probabilities)
    value = std::max(0.0F, std::exp(value) - kLeastLanguageProbability);
  normalise(joint.probabilities);
  return joint;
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

// The decoder's heads rest on silence and padding when they have nothing to look for. Without any, they fasten on
// whatever there is, and a third of the answers are noise.
std::vector<int> blocks_for_language(const audio::Activity& activity, audio::FrameRange utterance) {
  constexpr int kBlockFrames = 2 * execution::kBlockTokens;
  constexpr int kFullBlocks = audio::kWindowFrames / kBlockFrames;
  constexpr int kLeastRestingBlocks = 3;
  const auto frames_of = [](int block) { return audio::FrameRange{block * kBlockFrames, (block + 1) * kBlockFrames}; };
  std::vector<int> spoken;
  std::vector<int> resting;
  for (int block = kFullBlocks - 1; block >= 0; --block) {
    (2 * frames_of(block).within(utterance).length() >= kBlockFrames ? spoken : resting).push_back(block);
  }
  const auto speech_in = [&](int block) { return activity.speech_frames(frames_of(block)); };
  std::ranges::stable_sort(resting, {}, speech_in);
  while (std::ssize(resting) > kLeastRestingBlocks && 8 * speech_in(resting.back()) > kBlockFrames) resting.pop_back();
  std::vector<int> blocks = resting;
  while (!spoken.empty() && std::ssize(blocks) <= kFullBlocks)
    blocks.insert(blocks.end(), spoken.begin(), spoken.end());
  return blocks;
}

std::vector<LanguageSpan> language_spans(std::span<const audio::FrameRange> utterances,
                                         std::span<const LanguageEvidence> evidence) {
  if (utterances.empty()) return {};
  std::vector<LanguagePath> paths(evidence.front().probabilities.size());  // by the language that each ends in
  const auto best_path = [&] { return *std::ranges::max_element(paths, {}, &LanguagePath::merit); };
  for (std::size_t at = 0; at < utterances.size(); ++at) {
    const LanguageEvidence& heard = evidence[at];
    LanguagePath changing = best_path();
    changing.merit -= price_of_change_after(at == 0 ? 0 : utterances[at].start - utterances[at - 1].end);
    const float weight = weight_of(heard);
    auto path = paths.begin();
    for (const auto& [language, probability] : heard.probabilities) {
      if (changing.merit > path->merit) *path = changing;
      path->merit += weight * merit_of(probability);
      path->languages.push_back(&language);
      ++path;
    }
  }
  const LanguagePath best = best_path();
  std::vector<LanguageSpan> spans;
  for (std::size_t at = 0; at < utterances.size(); ++at) {
    if (spans.empty() || spans.back().language != *best.languages[at])
      spans.push_back({utterances[at], *best.languages[at]});
    spans.back().frames.end = utterances[at].end;
  }
  return spans;
}

}  // namespace quire::tasks
