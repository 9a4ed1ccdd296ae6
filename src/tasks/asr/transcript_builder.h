#pragma once

#include <map>
#include <span>

#include "tasks/asr/transcript.h"

namespace quire::tasks {

// Puts the segments of one or more speakers in order of time.
class TranscriptBuilder {
 public:
  // One speaker's segments come in order.
  void add(Segment segment);
  void count(const Tokens& decoded, int prompt_tokens);

  // Appends to the transcript the segments that start by then, since no earlier one can come, and gives them.
  std::span<const Segment> settle_up_to(double seconds);

  const Transcript& transcript() const { return transcript_; }
  // Its language is the one that is spoken for longest.
  Transcript take();

 private:
  Transcript transcript_;
  std::multimap<double, Segment> unsettled_;  // by start
};

}  // namespace quire::tasks
