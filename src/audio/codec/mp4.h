#pragma once

#include "audio/codec/recording.h"

// The boxes of MP4, M4A and MOV files.
namespace quire::audio {

bool is_mp4(const Recording& file);

// Where a second file that was joined on begins, or the size.
Bytes mp4_link_end(const Recording& file);

// What describes the media, in all tracks and fragments.
struct Mp4Index {
  Bytes box_bytes = 0;
  std::uint64_t frames = 0;  // as claimed: a few bytes can claim billions
};

Mp4Index mp4_index(const Recording& file);

}  // namespace quire::audio
