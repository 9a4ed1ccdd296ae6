#pragma once

#include <memory>

#include "audio/codec/decoder.h"
#include "audio/source.h"
#include "audio/vad/speech_detector.h"

namespace quire::audio {

// The average of a track's channels, but for those that would drown speech on another, and with those turned over
// that would cancel the others. Both are judged anew all along the track.
std::unique_ptr<Source> downmix(Track track, VadModel model);

}  // namespace quire::audio
