#pragma once

#include "tasks/tts/language_runs.h"
#include "tasks/tts/piper_voices.h"
#include "tasks/tts/sentences.h"
#include "tasks/tts/tts_engine.h"

namespace quire::tasks {

struct VoicedRun {
  LanguageRun run;
  runtime::ListedModelPtr model;  // null for a child process
};

// How one text is cut, and who speaks each part.
class SpeakingPlan {
 public:
  SpeakingPlan(Voice chosen, PiperVoices piper_voices, const audio::Synthesiser& synthesiser);

  // As LanguageRunSplitter::split(), for each of the sentences in turn. English prices are put in words.
  std::vector<VoicedRun> runs_of(std::string_view spoken);

  const Voice voice;
  SentenceSplitter sentences;

 private:
  PiperVoices piper_voices_;
  LanguageRunSplitter run_splitter_;
};

// espeak-ng's code for a language, with its region where that has a voice of its own.
std::optional<std::string> espeak_language(const audio::Synthesiser& synthesiser, const std::string& code);

}  // namespace quire::tasks
