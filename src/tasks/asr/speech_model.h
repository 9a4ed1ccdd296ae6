#pragma once

#include <optional>

#include "accel/options.h"
#include "audio/speech_detector.h"

namespace quire::tasks {

// Silero, at the start of a stream. Its weights are packed on first use, once. No `isa` means the fastest.
audio::SpeechModel speech_model(std::optional<accel::Isa> isa);

}  // namespace quire::tasks
