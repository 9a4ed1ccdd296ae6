#pragma once

#include <span>

#include "base/token.h"
#include "runtime/whisper/whisper_model.h"

// Whisper's rules on what may be decoded, and the signs of a decode that went wrong.
namespace quire::tasks {

// OpenAI's threshold, for the mean over tokens.
inline constexpr float kUnsureLogprob = -1;

// Sets to -infinity the scores of the tokens that may not follow `chosen`.
void mask_forbidden(const runtime::WhisperFormat& format, std::span<const Token> chosen, bool timestamps,
                    std::span<float> scores);

// How many tokens at the end merely repeat those before them. 0 unless they repeat for longer than people do.
int looping_tail(std::span<const Token> tokens);

}  // namespace quire::tasks
