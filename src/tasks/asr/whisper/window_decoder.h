#pragma once

#include <functional>
#include <optional>
#include <string>

#include "audio/dsp/alignment.h"
#include "audio/vad/window_cutter.h"
#include "batch/work.h"
#include "tasks/asr/recogniser.h"
#include "tasks/asr/whisper/reading.h"
#include "tasks/asr/whisper/spoken_language.h"

namespace quire::tasks {

struct WindowResult {
  std::string language;
  std::optional<LanguageEvidence> evidence;  // that it was chosen by, unless only one was possible
  // If the window holds several languages, it is not decoded, and only they follow here.
  std::vector<LanguageSpan> languages;
  bool loops = false;  // and so it is to be decoded in halves
  Tokens tokens;       // none when nothing was said
  int prompt_tokens = 0;
  bool had_context = false;
  WindowQuality quality;
  WindowReading reading;
  bool in_doubt = false;  // the reading is to be checked against the speech
  // A row for each text token of the reading, and two for the end. The first is there with word times. The second is
  // there in doubt too, and takes the memory that the features had.
  audio::AttentionMap fine_attention;
  audio::AttentionMap coarse_attention;
};

struct WindowJob {
  WindowTask task;
  std::vector<std::string> possible_languages;                        // none: all
  std::optional<std::string> previous_language;                       // of the speech before it
  Tokens prompt;                                                      // the user's
  Tokens earlier;                                                     // the transcript so far, which a retry leaves out
  std::function<void(const batch::Ending&, WindowResult)> on_finish;  // called on the engine's thread
};

// Computes the window's features and gives the group that decodes it: language detection, search, temperature
// fallback and the alignment pass, all over one encoding.
batch::Work window_work(const runtime::WhisperModel& model, const TranscriptionOptions& options, WindowJob job);

}  // namespace quire::tasks
