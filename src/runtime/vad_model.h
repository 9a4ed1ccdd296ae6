#pragma once

#include <optional>

#include "accel/options.h"
#include "audio/vad/speech_detector.h"

namespace quire::runtime {

// Silero, at the start of a stream. Its weights are packed on first use, once. No `isa` means the fastest.
audio::VadModel vad_model(std::optional<accel::Isa> isa);

}  // namespace quire::runtime
