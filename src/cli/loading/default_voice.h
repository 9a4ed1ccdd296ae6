#pragma once

#include "runtime/service_options.h"

namespace quire::cli {

inline constexpr const char* kDefaultVoiceModel = "rhasspy/piper-voices:en_US-ljspeech-medium";

// For options that are otherwise complete, the synthesisers' share included. Nobody asked for this model, so where it
// cannot be had or does not fit, there is only a warning, and espeak-ng speaks.
void add_default_voice(runtime::ServiceOptions& options);

}  // namespace quire::cli
