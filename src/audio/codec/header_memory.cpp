#include "audio/codec/header_memory.h"

#include "audio/codec/demuxer.h"
#include "audio/codec/links.h"
#include "audio/codec/mp4.h"

namespace quire::audio {
namespace {

// Both are peaks, measured with FFmpeg 5.1. A Matroska attachment is held three times. An MP4 frame has an entry of 24
// bytes, part of which is copied for the edit list.
constexpr Bytes kCopiesOfHeader = 3;
constexpr Bytes kBytesPerMp4Frame = 40;

using NeedsMemory = std::function<void(Bytes)>;

// These containers spell out all that they hold, so what opening them reads is a fair measure.
void try_opening(const Recording& file, const NeedsMemory& needs) {
  Bytes read = 0;
  const auto counted_read = [&](Bytes offset, void* out, std::size_t count) {
    needs(kCopiesOfHeader * (read += count));
    file.read_at(offset, out, count);
  };
  try {
    const Demuxer demuxer({file.size, counted_read});
  } catch (const Demuxer::Unreadable&) {
    // Decoding reports it, unless another link has audio.
  }
}

}  // namespace

Bytes header_memory(const Recording& recording, Bytes most, const Reserver& reserve) {
  Bytes total = 0;
  const NeedsMemory needs = [&](Bytes bytes) {
    if (bytes > most) {
      fail(Fault::too_large,
           "the file's header and index need {} of memory or more, and requests have {}: unless the file is damaged, "
           "send its sound alone as Ogg, FLAC or MP3, or raise --memory-limit",
           format_bytes(bytes), format_bytes(most));
    }
    if (bytes < total + kMiB) return;
    const Bytes more = bytes / kMiB * kMiB - total;
    if (reserve) reserve(more);
    total += more;
  };
  Bytes start = 0;
  for (int links = 0; links < kMostLinks && start < recording.size; ++links) {
    const Link link = link_at(recording, start);
    if (is_mp4(link.file)) {
      const Mp4Index index = mp4_index(link.file);
      needs(index.box_bytes + kBytesPerMp4Frame * index.frames);
    } else {
      try_opening(link.file, needs);
    }
    start = link.end;
  }
  return total;
}

void limit_allocations(Bytes most) { av_max_alloc(most); }

}  // namespace quire::audio
