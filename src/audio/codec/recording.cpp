#include "audio/codec/recording.h"

#include <algorithm>
#include <numeric>

namespace quire::audio {

Recording Recording::in_memory(std::string bytes) {
  auto kept = std::make_shared<const std::string>(std::move(bytes));
  return {kept->size(),
          [kept](Bytes offset, void* out, std::size_t count) { kept->copy(static_cast<char*>(out), count, offset); }};
}

Recording Recording::in_file(File file) { return in_file(std::make_shared<const File>(std::move(file))); }

Recording Recording::in_file(const std::shared_ptr<const File>& file) {
  return {file->size(), [file](Bytes offset, void* out, std::size_t count) { file->read_at(offset, out, count); }};
}

std::string bytes_at(const Recording& file, Bytes offset, Bytes count) {
  std::string bytes(offset < file.size ? std::min(count, file.size - offset) : 0, '\0');
  if (!bytes.empty()) file.read_at(offset, bytes.data(), bytes.size());
  return bytes;
}

Recording buffered(const Recording& file) {
  constexpr Bytes kBuffer = 4 * kKiB;
  return {file.size,
          [file, first = Bytes{0}, kept = std::string()](Bytes offset, void* out, std::size_t count) mutable {
            if (count >= kBuffer) return file.read_at(offset, out, count);
            if (offset < first || offset + count > first + kept.size()) {
              kept = bytes_at(file, offset, kBuffer);
              first = offset;
            }
            kept.copy(static_cast<char*>(out), count, offset - first);
          }};
}

Recording slice(const Recording& file, Bytes start, Bytes end) {
  return {end - start, [read_at = file.read_at, start](Bytes offset, void* out, std::size_t count) {
            read_at(start + offset, out, count);
          }};
}

Bytes LengthField::read(const Recording& file) const {
  std::string bytes = bytes_at(file, offset, width);
  if (!big_endian) std::ranges::reverse(bytes);
  return std::accumulate(bytes.begin(), bytes.end(), Bytes{0},
                         [](Bytes value, unsigned char byte) { return value << 8 | byte; });
}

Recording LengthField::set(const Recording& file, Bytes value) const {
  if (width == 4) value = std::min<Bytes>(value, UINT32_MAX);
  return {file.size, [*this, value, read_at = file.read_at](Bytes start, void* out, std::size_t count) {
            read_at(start, out, count);
            for (Bytes at = std::max(start, offset); at < std::min(start + count, offset + width); ++at) {
              const Bytes place = big_endian ? offset + width - 1 - at : at - offset;
              static_cast<unsigned char*>(out)[at - start] = value >> (8 * place) & 0xFF;
            }
          }};
}

}  // namespace quire::audio
