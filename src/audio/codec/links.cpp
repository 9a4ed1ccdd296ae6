#include "audio/codec/links.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string_view>

#include "audio/codec/mp4.h"
#include "audio/codec/signatures.h"
#include "base/arithmetic.h"

namespace quire::audio {
namespace {

// A container of chunks, each a name, a length and a body.
struct ChunkedFormat {
  std::string_view magic;
  Bytes first_chunk;
  std::string_view sound_chunk = "data";
  Bytes name_bytes = 4;
  Bytes length_bytes = 4;
  Bytes alignment = 2;
  bool big_endian = false;
  bool length_counts_header = false;
};

constexpr std::array<ChunkedFormat, 6> kChunkedFormats{{
    {.magic = "RIFF", .first_chunk = 12},
    {.magic = "RIFX", .first_chunk = 12, .big_endian = true},
    {.magic = "RF64", .first_chunk = 12},
    {.magic = "riff",
     .first_chunk = 40,
     .name_bytes = 16,
     .length_bytes = 8,
     .alignment = 8,
     .length_counts_header = true},
    {.magic = "FORM", .first_chunk = 12, .sound_chunk = "SSND", .big_endian = true},
    {.magic = "caff", .first_chunk = 8, .length_bytes = 8, .alignment = 1, .big_endian = true},
}};

struct FileChunk {
  std::string name;
  LengthField length;
  Bytes counted_from;
  std::optional<Bytes> end;  // empty unless it has a printable name and lies within the file
};

FileChunk chunk_at(const Recording& file, const ChunkedFormat& format, Bytes start) {
  const Bytes body = start + format.name_bytes + format.length_bytes;
  FileChunk chunk{bytes_at(file, start, 4),
                  {start + format.name_bytes, format.length_bytes, format.big_endian},
                  format.length_counts_header ? start : body};
  if (format.magic == "RF64" && chunk.name == "data") chunk.length = {28, 8, false};  // in the ds64 chunk
  const Bytes length = chunk.length.read(file);
  const bool named = std::ranges::all_of(chunk.name, [](char letter) { return letter >= ' ' && letter <= '~'; });
  if (named && body <= file.size && length <= file.size - chunk.counted_from && chunk.counted_from + length >= body) {
    chunk.end = chunk.counted_from + length;
  }
  return chunk;
}

// A recorder that was interrupted, or wrote to a pipe, leaves a wrong length. The sound's is believed only when another
// chunk or another file follows it.
Link chunked_link(const Recording& file, const ChunkedFormat& format) {
  const auto after = [&](Bytes end) {
    // Not every writer pads.
    const bool padded = bytes_at(file, end, 1) == std::string_view("\0", 1);
    return chunk_at(file, format, padded ? round_up(end, format.alignment) : end);
  };
  FileChunk sound = chunk_at(file, format, format.first_chunk);
  while (sound.name != format.sound_chunk) {
    if (!sound.end) return {file, file.size};
    sound = after(*sound.end);
  }
  bool believed = false;
  for (std::optional<Bytes> end = sound.end; end;) {
    const FileChunk next = after(*end);
    const Bytes start = next.length.offset - format.name_bytes;
    if (std::ranges::count(kChunkedFormats, next.name, &ChunkedFormat::magic) > 0 || file_starts_at(file, start)) {
      return {slice(file, 0, start), start};
    }
    believed = believed || next.end || next.name.empty();
    end = next.end;
  }
  if (believed || sound.counted_from > file.size) return {file, file.size};
  Recording mended = sound.length.set(file, file.size - sound.counted_from);
  if (format.magic == "FORM") mended = LengthField{4, 4, true}.set(mended, file.size - 8);
  // A writer that cannot know the length claims about the most that fits, and some count their header in.
  constexpr Bytes kLeastPlaceholder = 0x7F000000;
  constexpr Bytes kSlack = 4 * kKiB;
  const Bytes claimed = sound.length.read(file);
  return {std::move(mended), file.size,
          claimed < kLeastPlaceholder && sound.counted_from + claimed > file.size + kSlack};
}

Link link_up_to(const Recording& file, Bytes end) {
  if (end > file.size) return {file, file.size, /*cut_short=*/true};
  return {slice(file, 0, end), end};
}

// The pages that begin a link's streams come before all its others. The end may lie beyond the file.
Bytes ogg_link_end(const Recording& file) {
  constexpr std::size_t kHeader = 27;  // its last byte counts the segments, whose lengths follow
  bool begun = false;
  Bytes start = 0;
  while (start < file.size) {
    const std::string page = bytes_at(file, start, kHeader + 255);
    if (!page.starts_with("OggS")) return next_file_start(file, start);
    if (page.size() < kHeader) return start + kHeader;
    const bool begins_stream = (page[5] & 2) != 0;
    if (begins_stream && begun) break;
    begun = !begins_stream;
    const auto segments = static_cast<unsigned char>(page[kHeader - 1]);
    start += kHeader + segments;
    for (const unsigned char length : page.substr(kHeader, segments)) start += length;
  }
  return start;
}

// The file is two elements, a header and a segment. The end may lie beyond the file.
Bytes matroska_link_end(const Recording& file) {
  constexpr Bytes kNameBytes = 4;
  Bytes end = 0;
  for (int element = 0; element < 2; ++element) {
    // A length's first set bit says how wide it is, and all ones after that mean "unknown".
    const auto first = static_cast<std::uint8_t>(LengthField{end + kNameBytes, 1, true}.read(file));
    const Bytes width = std::countl_zero(first) + 1;
    const Bytes unknown = (Bytes{1} << 7 * width) - 1;
    const Bytes length = LengthField{end + kNameBytes, width, true}.read(file) & unknown;
    if (first == 0 || length == unknown) return file.size;
    end += kNameBytes + width + length;
  }
  return end > file.size || file_starts_at(file, end) ? end : file.size;
}

// Its blocks of metadata may hold pictures, and so any bytes.
Bytes first_flac_frame(const Recording& file) {
  Bytes start = 4;
  for (bool last = false; !last && start < file.size;) {
    const Bytes header = LengthField{start, 4, true}.read(file);
    last = header >> 31 != 0;
    start += 4 + (header & 0xFFFFFF);
  }
  return std::min(start, file.size);
}

Link first_link(const Recording& file) {
  const std::string head = bytes_at(file, 0, 12);
  if (head.size() < 12 || head.ends_with("AVI ")) return {file, file.size};
  for (const ChunkedFormat& format : kChunkedFormats) {
    if (head.starts_with(format.magic)) return chunked_link(file, format);
  }
  if (head.starts_with("OggS")) return link_up_to(file, ogg_link_end(file));
  if (head.starts_with(kMatroskaMagic)) return link_up_to(file, matroska_link_end(file));
  if (head.substr(4, 4) == "ftyp") return link_up_to(file, mp4_link_end(file));
  // FLAC, MP3 and AAC are frames to the end, and state no length.
  if (head.starts_with("fLaC")) return link_up_to(file, next_file_start(file, first_flac_frame(file)));
  return link_up_to(file, head.starts_with('\xFF') ? next_file_start(file, 1) : file.size);
}

// FFmpeg looks for a format in the first megabyte only, which a tag with a picture may fill.
Bytes past_id3_tags(const Recording& file, Bytes start) {
  constexpr Bytes kHeader = 10;
  for (;;) {
    const std::string header = bytes_at(file, start, kHeader);
    if (header.size() < kHeader || !header.starts_with("ID3")) return start;
    Bytes length = 0;
    for (const char byte : header.substr(6)) length = length << 7 | (byte & 0x7F);
    const bool has_footer = (header[5] & 0x10) != 0;
    const Bytes end = start + kHeader + length + (has_footer ? kHeader : 0);
    if (end > file.size) return start;
    start = end;
  }
}

}  // namespace

Link link_at(const Recording& recording, Bytes start) {
  start = past_id3_tags(buffered(recording), start);
  Link link = first_link(buffered(slice(recording, start, recording.size)));
  link.end += start;
  return link;
}

}  // namespace quire::audio
