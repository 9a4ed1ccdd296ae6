#include "audio/codec/mp4.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "audio/codec/signatures.h"
#include "base/arithmetic.h"

namespace quire::audio {
namespace {

constexpr Bytes kBoxHeader = 8;
constexpr int kDeepestBox = 10;  // as in FFmpeg

struct Box {
  bool is(std::initializer_list<std::string_view> types) const { return std::ranges::count(types, type) > 0; }

  std::string type;
  Bytes body;
  Bytes end;
};

Bytes word_at(const Recording& file, Bytes offset) { return LengthField{offset, 4, true}.read(file); }

// A box whose length is zero or impossible runs to the end of its parent.
Box box_at(const Recording& file, Bytes start, Bytes parent_end) {
  const bool wide = word_at(file, start) == 1;
  const Bytes header = wide ? 2 * kBoxHeader : kBoxHeader;
  const Bytes length = wide ? LengthField{start + kBoxHeader, 8, true}.read(file) : word_at(file, start);
  const Bytes end = length >= header && length < parent_end - start ? start + length : parent_end;
  return {bytes_at(file, start + 4, 4), std::min(start + header, end), end};
}

// Adds up the sample tables and the runs of fragments among a box's descendants.
std::uint64_t frames_in(const Recording& file, const Box& parent, int depth) {
  // Uncompressed sound lists each sample, all of one size and one tick long. FFmpeg makes frames of 1,024 of them.
  constexpr std::uint64_t kSamplesPerFrame = 1024;
  bool same_size = false;
  bool one_tick = false;
  std::uint64_t frames = 0;
  for (Bytes start = parent.body; start + kBoxHeader <= parent.end;) {
    const Box box = box_at(file, start, parent.end);
    const auto field = [&](Bytes index) { return word_at(file, box.body + 4 * index); };  // 0 is version and flags
    if (box.is({"trak", "mdia", "minf", "stbl", "traf"}) && depth < kDeepestBox) {
      frames += frames_in(file, box, depth + 1);
    }
    if (box.is({"trun"})) frames += field(1);
    if (box.is({"stsz", "stz2"})) frames += field(2);
    if (box.is({"stsz"})) same_size = field(1) != 0;
    if (box.is({"stts"})) one_tick = field(1) == 1 && field(3) == 1;
    start = box.end;
  }
  return same_size && one_tick ? divide_up(frames, kSamplesPerFrame) : frames;
}

}  // namespace

bool is_mp4(const Recording& file) {
  return box_at(file, 0, file.size).is({"ftyp", "styp", "moov", "mdat", "wide", "free", "skip", "pnot"});
}

Bytes mp4_link_end(const Recording& file) {
  bool has_media = false;
  for (Bytes start = 0; start < file.size;) {
    const Box box = box_at(file, start, file.size);
    if (has_media && (box.is({"ftyp"}) || file_starts_at(file, start))) return start;
    has_media = has_media || box.is({"mdat"});
    start = box.end;
  }
  return file.size;
}

Mp4Index mp4_index(const Recording& file) {
  Mp4Index index;
  for (Bytes start = 0; start < file.size;) {
    const Box box = box_at(file, start, file.size);
    if (box.is({"moov", "moof"})) {
      index.box_bytes += box.end - start;
      index.frames += frames_in(file, box, 0);
    }
    start = box.end;
  }
  return index;
}

}  // namespace quire::audio
