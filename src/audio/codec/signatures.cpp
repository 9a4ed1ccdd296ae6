#include "audio/codec/signatures.h"

extern "C" {
#include <libavutil/crc.h>
}

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <span>

namespace quire::audio {
namespace {

using namespace std::string_view_literals;

constexpr Bytes kSignatureBytes = 12;

// Versions 2 to 4, with the unused flags clear and a length in bytes of seven bits.
bool starts_id3_tag(std::string_view head) {
  return head.starts_with("ID3") && head[3] >= 2 && head[3] <= 4 && head[4] == 0 && (head[5] & 0x0F) == 0 &&
         ((head[6] | head[7] | head[8] | head[9]) & 0x80) == 0;
}

bool starts_file(std::string_view head) {
  if (head.size() < kSignatureBytes) return false;
  const std::string_view second = head.substr(4);
  if (head.starts_with("fLaC")) return (second[0] & 0x7F) == 0 && second.substr(1, 3) == "\0\0\x22"sv;
  if (head.starts_with(kMatroskaMagic)) return second.substr(1, 3) == "\x42\x86\x81" || second.starts_with("\1\0\0"sv);
  return starts_id3_tag(head) || head.starts_with("OggS\0\2\0\0"sv) ||
         (head.starts_with("RIFF") && head.substr(8, 4) == "WAVE") ||
         (head.starts_with("\0\0\0"sv) && second.starts_with("ftyp"));
}

// After the sync code come two bytes of codes, a number that is coded like UTF-8, a block size and a sample rate where
// the codes call for them, and a checksum.
bool starts_flac_frame(std::span<const std::uint8_t> head) {
  if (head[0] != 0xFF || (head[1] & 0xFE) != 0xF8) return false;
  const int size_code = head[2] >> 4;
  const int rate_code = head[2] & 0x0F;
  std::size_t length = 5 + std::max(1, std::countl_one(head[4]));
  if (size_code == 6 || size_code == 7) length += size_code - 5;
  if (rate_code >= 12) length += rate_code == 12 ? 1 : 2;
  return size_code != 0 && av_crc(av_crc_get_table(AV_CRC_8_ATM), 0, head.data(), length) == 0;
}

}  // namespace

bool file_starts_at(const Recording& file, Bytes offset) {
  return starts_file(bytes_at(file, offset, kSignatureBytes));
}

Bytes next_file_start(const Recording& file, Bytes offset) {
  constexpr Bytes kStep = 16 * kKiB;
  // A magic word, and how far into its file it stands.
  constexpr std::array<std::pair<std::string_view, std::size_t>, 6> kMagics{
      {{"fLaC", 0}, {kMatroskaMagic, 0}, {"ID3", 0}, {"OggS", 0}, {"RIFF", 0}, {"ftyp", 4}}};
  for (; offset < file.size; offset += kStep) {
    const std::string bytes = bytes_at(file, offset, kStep + kSignatureBytes);
    std::size_t first = std::string::npos;
    for (const auto& [magic, lead] : kMagics) {
      for (std::size_t at = bytes.find(magic, lead); at < first; at = bytes.find(magic, at + 1)) {
        if (starts_file(std::string_view(bytes).substr(at - lead))) first = at - lead;
      }
    }
    if (first != std::string::npos) return offset + first;
  }
  return file.size;
}

bool holds_flac_frames(const Recording& file) {
  constexpr std::size_t kLongestHeader = 17;
  constexpr int kLeastFrames = 4;
  const std::string bytes = bytes_at(file, 0, 256 * kKiB);
  const std::span data(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  std::map<int, int> frames_by_rate;
  for (std::size_t at = 0; at + kLongestHeader <= data.size(); ++at) {
    if (!starts_flac_frame(data.subspan(at))) continue;
    const int rate_code = data[at + 2] & 0x0F;
    ++frames_by_rate[rate_code];
    if (frames_by_rate[rate_code] == kLeastFrames) return true;
  }
  return false;
}

bool ends_with_tag(const Recording& file) {
  constexpr Bytes kFooters = 128 + 32;  // an ID3v1 tag may follow
  const std::string tail = bytes_at(file, file.size - std::min(file.size, kFooters), kFooters);
  return tail.find("APETAGEX") != std::string::npos || tail.find("LYRICS") != std::string::npos;
}

}  // namespace quire::audio
