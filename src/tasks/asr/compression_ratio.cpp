#include "tasks/asr/compression_ratio.h"

#include <zlib.h>

#include <new>
#include <vector>

namespace quire::tasks {

float compression_ratio(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::vector<Bytef> compressed(size);
  if (compress(compressed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  return static_cast<float>(text.size()) / static_cast<float>(size);
}

}  // namespace quire::tasks
