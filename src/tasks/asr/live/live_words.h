#pragma once

#include <string>
#include <vector>

#include "tasks/asr/transcript.h"

namespace quire::tasks {

// A word, or one character of a script that has no spaces.
struct LiveWord {
  // From the end of the word before it. So the punctuation between two words is sent with the second, when the model
  // has heard how the sentence goes on.
  std::string text;
  std::u32string letters;  // in lower case, without spaces or punctuation
  double start = 0;
  double end = 0;
  double first_heard = 0;  // the end of the earliest pass since which every pass has had it
};

// What one pass heard.
struct LiveWords {
  std::vector<LiveWord> words;
  std::string closing;  // the punctuation after the last
};

// `offset` is added to the transcript's times. Without word times, a segment's time is shared among its letters.
LiveWords live_words(const Transcript& transcript, double offset);

}  // namespace quire::tasks
