#pragma once

#include <string_view>

#include "audio/codec/recording.h"

// Signs of a format in the middle of other bytes. Each is long enough that compressed sound never shows it by chance.
namespace quire::audio {

inline constexpr std::string_view kMatroskaMagic = "\x1A\x45\xDF\xA3";

// Whether a WAV, FLAC, Ogg, MP4 or Matroska file or an ID3 tag begins there.
bool file_starts_at(const Recording& file, Bytes offset);
// The first such place from `offset` on, or the size.
Bytes next_file_start(const Recording& file, Bytes offset);

// Whether it is a piece of a FLAC stream, which may lack the header and start inside a frame.
bool holds_flac_frames(const Recording& file);

// Whether it ends with an APE or Lyrics3 tag, which may be large.
bool ends_with_tag(const Recording& file);

}  // namespace quire::audio
