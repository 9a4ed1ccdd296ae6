#include "tasks/tts/speaking_plan.h"

#include <algorithm>

#include "runtime/asr/language_names.h"
#include "tasks/tts/prices.h"

namespace quire::tasks {
namespace {

// Japanese stays with Open JTalk.
runtime::ListedModelPtr piper_voice_for(const Voice& voice, const PiperVoices& voices, const std::string& language) {
  if (language == audio::kJapanese) return nullptr;
  if (voice.model && is_same_language(voice.model->needs.language, language)) return voice.model;
  return voices.speaking(language);
}

std::string known_language(const Voice& voice) { return voice.language.value_or(voice.likely_language); }

// Below half speed, chunks shrink with the speed, so that a chunk's audio grows no longer. Only a Piper voice is slow
// enough to gain much from a short first chunk.
SentenceSplitter sentence_splitter_for(const Voice& voice, const PiperVoices& voices) {
  const bool opens_early = voice.early_rate && piper_voice_for(voice, voices, known_language(voice));
  return SentenceSplitter(static_cast<int>(kLongestChunk * std::min(1.F, 2 * voice.speed)), opens_early);
}

}  // namespace

SpeakingPlan::SpeakingPlan(Voice chosen, PiperVoices piper_voices, const audio::Synthesiser& synthesiser)
    : voice(std::move(chosen)),
      sentences(sentence_splitter_for(voice, piper_voices)),
      piper_voices_(std::move(piper_voices)),
      run_splitter_(known_language(voice), voice.han_language, synthesiser.has_japanese_voice()) {}

std::vector<VoicedRun> SpeakingPlan::runs_of(std::string_view spoken) {
  std::vector<VoicedRun> runs;
  for (LanguageRun& run : run_splitter_.split(spoken)) {
    if (is_same_language(run.language, audio::kEnglish)) run.text = with_prices_in_words(run.text);
    runs.push_back({run, piper_voice_for(voice, piper_voices_, run.language)});
  }
  return runs;
}

std::optional<std::string> espeak_language(const audio::Synthesiser& synthesiser, const std::string& code) {
  const std::string base = runtime::normal_language(code);
  // Nynorsk has no voice but Norwegian's.
  for (const std::string& language : {code, base == "nn" ? "no" : base}) {
    if (synthesiser.espeak_speaks(language)) return language;
  }
  return std::nullopt;
}

}  // namespace quire::tasks
