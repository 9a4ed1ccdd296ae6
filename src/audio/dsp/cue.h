#pragma once

#include "audio/clip.h"

namespace quire::audio {

inline constexpr int kCueHertz = 880;
// How long after the last tone the room and the sound card may still ring with it.
inline constexpr int kCueEchoMs = 300;

// The three tones that say "speak now". The clip ends with the last tone, so that recording can start right there.
Clip cue_tones(int rate);

}  // namespace quire::audio
