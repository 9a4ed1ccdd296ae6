#include "tasks/asr/whisper/token_rules.h"

#include <algorithm>
#include <vector>

namespace quire::tasks {

std::vector<sampling::TokenRange> forbidden_after(const runtime::WhisperFormat& format, std::span<const Token> chosen,
                                                  bool timestamps, Token size) {
  std::vector<sampling::TokenRange> ranges;
  const auto mask = [&](Token first, Token last) { ranges.push_back({std::min(first, size), std::min(last, size)}); };
  const Token end = format.special.end;
  const Token first_timestamp = format.special.first_timestamp;
  for (const Token token : format.suppressed) mask(token, token + 1);
  if (chosen.empty()) {
    for (const Token token : format.suppressed_at_start) mask(token, token + 1);
  }
  mask(end + 1, timestamps ? first_timestamp : size);
  if (!timestamps) return ranges;
  if (chosen.empty()) {
    mask(0, first_timestamp);
    mask(first_timestamp + format.latest_first_timestamp + 1, size);
    return ranges;
  }
  // A timestamp opens a segment and a later one closes it. Then comes the end, or the next opening, which is no
  // earlier.
  const Token latest =
      *std::find_if(chosen.rbegin(), chosen.rend(), [&](Token token) { return format.is_timestamp(token); });
  if (!format.is_timestamp(chosen.back())) {
    mask(first_timestamp, latest + 1);
  } else if (chosen.size() == 1 || format.is_timestamp(chosen[chosen.size() - 2])) {
    mask(first_timestamp, size);
  } else {
    mask(0, end);
    mask(first_timestamp, latest);
  }
  return ranges;
}

int looping_tail(std::span<const Token> tokens) {
  constexpr int kLeastRepeats = 4;
  constexpr int kLeastTokens = 48;
  for (int period = 1; period * kLeastRepeats <= std::ssize(tokens); ++period) {
    const auto differs = std::mismatch(tokens.rbegin() + period, tokens.rend(), tokens.rbegin()).second;
    const auto repeated = static_cast<int>(differs - tokens.rbegin());
    if (repeated + period >= std::max(kLeastTokens, kLeastRepeats * period)) return repeated;
  }
  return 0;
}

}  // namespace quire::tasks
