#include "tasks/asr/whisper/token_rules.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "runtime/whisper/whisper_model.h"

namespace quire::tasks {

void mask_forbidden(const runtime::WhisperFormat& format, std::span<const Token> chosen, bool timestamps,
                    std::span<float> scores) {
  const auto size = static_cast<Token>(scores.size());
  const auto mask = [&](Token first, Token last) {
    std::fill(scores.begin() + std::min(first, size), scores.begin() + std::min(last, size),
              -std::numeric_limits<float>::infinity());
  };
  const Token end = format.special.end;
  const Token first_timestamp = format.special.first_timestamp;
  for (const Token token : format.suppressed) mask(token, token + 1);
  if (chosen.empty()) {
    for (const Token token : format.suppressed_at_start) mask(token, token + 1);
  }
  mask(end + 1, timestamps ? first_timestamp : size);
  if (!timestamps) return;
  if (chosen.empty()) {
    mask(0, first_timestamp);
    mask(first_timestamp + format.latest_first_timestamp + 1, size);
    return;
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
