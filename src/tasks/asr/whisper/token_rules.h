#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "runtime/whisper/whisper_model.h"
#include "sampling/scores.h"

// Whisper's rules on what may be decoded, and the signs of a decode that went wrong.
namespace quire::tasks {

// OpenAI's threshold, for the mean over tokens.
inline constexpr float kUnsureLogprob = -1;

// The tokens of a vocabulary of `size` that may not follow `chosen`.
std::vector<sampling::TokenRange> forbidden_after(const runtime::WhisperFormat& format, std::span<const Token> chosen,
                                                  bool timestamps, Token size);

// How many tokens at the end merely repeat those before them. 0 unless they repeat for longer than people do.
int looping_tail(std::span<const Token> tokens);

}  // namespace quire::tasks
