#pragma once

#include <string>
#include <vector>

#include "audio/warnings.h"
#include "base/token.h"

// Times are seconds from the start of the recording, and every string is valid UTF-8.
namespace quire::tasks {

struct Word {
  std::string text;  // with its punctuation, without spaces around it
  double start = 0;
  double end = 0;
};

struct WindowQuality {
  float temperature = 0;
  float average_logprob = 0;
  float compression_ratio = 0;
  float no_speech_probability = 0;
};

struct Segment {
  double window_start = 0;
  double start = 0;
  double end = 0;
  std::string text;      // as decoded, so with a leading space in the languages that have them
  std::string language;  // Whisper's code; empty when it cannot be told
  int speaker = 0;       // counted from 0, in the order of their channels
  Tokens tokens;         // timestamps included
  std::vector<Word> words;
  WindowQuality quality;  // of the whole window
};

struct Transcript {
  std::string language;  // the one spoken for longest; empty when none was given and none could be told
  double duration = 0;
  std::string text;
  std::vector<Segment> segments;
  Tokens tokens;  // all that the accepted decodes chose, end tokens included
  int prompt_tokens = 0;
  audio::Warnings warnings;
};

}  // namespace quire::tasks
