#pragma once

#include "audio/samples.h"

namespace quire::audio {

// Turns steady noise down by at most `decibels`, with a Wiener filter. The noise is learned from the quietest tenth of
// `speech`, which is at kAsrRate and keeps its length and timing.
void reduce_noise(Samples& speech, float decibels);

}  // namespace quire::audio
