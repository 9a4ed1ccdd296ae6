#pragma once

#include "audio/codec/recording.h"

namespace quire::audio {

inline constexpr int kMostLinks = 10'000;

// One of the files that were joined to make a recording. Most recordings are a single link.
struct Link {
  // As FFmpeg must see it to read all of its audio: without ID3 tags, and with a wrong length put right.
  Recording file;
  Bytes end = 0;           // in the recording
  bool cut_short = false;  // its own structure says that there was more
};

Link link_at(const Recording& recording, Bytes start);

}  // namespace quire::audio
