#pragma once

#include <functional>
#include <stop_token>
#include <string_view>

#include "audio/clip.h"
#include "batch/engine.h"
#include "runtime/voice/voice_model.h"

namespace quire::runtime {

using PassageSink = std::function<void(const audio::Clip&)>;

// Says IPA with spaces and punctuation, in the engine's steps, and waits for those. The same phonemes always give the
// same sound, which is empty if the voice knows none of them. Throws when it is stopped, and `invalid` before it makes
// more than `most_seconds`. A listener also gets each passage as it is made. The first is then short, and each is at
// most twice the one before.
audio::Clip say_phonemes(const VoiceModel& voice, batch::Engine& engine, std::string_view phonemes, int most_seconds,
                         const std::stop_token& stop, const PassageSink& listener = {});

}  // namespace quire::runtime
