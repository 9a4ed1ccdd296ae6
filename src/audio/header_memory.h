#pragma once

#include <functional>

#include "audio/recording.h"

// FFmpeg keeps a file's whole header and index, with any pictures and fonts, while the audio is read.
namespace quire::audio {

// The most that they will take, in whole MiB, and 0 for the usual few kilobytes. More than `most` is refused as
// `too_large`. Finding it out takes memory too, so `on_growth` is told of each new total beforehand, and may throw.
Bytes header_memory(const Recording& recording, Bytes most, const std::function<void(Bytes)>& on_growth = {});

// Makes any larger allocation by FFmpeg fail, in the whole process. It stops what header_memory() cannot foresee.
void limit_allocations(Bytes most);

}  // namespace quire::audio
