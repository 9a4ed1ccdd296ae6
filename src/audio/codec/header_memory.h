#pragma once

#include "audio/codec/recording.h"
#include "base/reserver.h"

// FFmpeg keeps a file's whole header and index, with any pictures and fonts, while the audio is read.
namespace quire::audio {

// The most that they will take, in whole MiB, and 0 for the usual few kilobytes. More than `most` is refused as
// `too_large`. Finding it out takes memory too, so `reserve` is told of each part beforehand.
Bytes header_memory(const Recording& recording, Bytes most, const Reserver& reserve = {});

// Makes any larger allocation by FFmpeg fail, in the whole process. It stops what header_memory() cannot foresee.
void limit_allocations(Bytes most);

}  // namespace quire::audio
