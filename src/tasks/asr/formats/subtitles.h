#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tasks/asr/transcript.h"

namespace quire::tasks {

// A Chinese, Japanese or Korean character counts as two.
inline constexpr int kCueLineWidth = 42;
inline constexpr std::int64_t kLongestCueMs = 7000;

struct Cue {
  std::int64_t start_ms;
  std::int64_t end_ms;
  std::vector<std::string> lines;  // one or two, without control characters
};

// In order, and never overlapping. A segment without word times shares its time out by the length of its words.
std::vector<Cue> make_cues(const Transcript& transcript);

}  // namespace quire::tasks
