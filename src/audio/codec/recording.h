#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/file.h"

namespace quire::audio {

// The bytes of an audio or video file, wherever they are kept.
struct Recording {
  static Recording in_memory(std::string bytes);
  static Recording in_file(File file);
  static Recording in_file(const std::shared_ptr<const File>& file);

  Bytes size = 0;
  // Reads exactly `count` bytes, which lie within `size`. It owns what it reads from.
  std::function<void(Bytes offset, void* out, std::size_t count)> read_at;
};

// Fewer than `count` at the end of the file.
std::string bytes_at(const Recording& file, Bytes offset, Bytes count);
// For headers, which are a few bytes each while there may be millions.
Recording buffered(const Recording& file);
Recording slice(const Recording& file, Bytes start, Bytes end);

struct LengthField {
  Bytes read(const Recording& file) const;
  // The file, as if this field held `value`. One that does not fit becomes all ones, which stands for "unknown".
  Recording set(const Recording& file, Bytes value) const;

  Bytes offset;
  Bytes width;
  bool big_endian;
};

}  // namespace quire::audio
