#include "accel/board/device/mirrored_buffer.h"

#include <algorithm>
#include <cstring>

namespace quire::accel::board {

MirroredBuffer::MirroredBuffer(Queue& queue, int rows, int columns)
    : Buffer(rows, columns),
      queue_(queue),
      memory_(queue.allocate(rows * row_bytes(columns))),
      mirror_(Bytes(rows) * stride() * sizeof(float)),
      newer_(rows, Newer::neither) {
  queue.zero(memory_);
}

Range MirroredBuffer::range_of(int first, int end) const {
  return memory_.part(first * row_bytes(columns()), (end - first) * row_bytes(columns()));
}

void MirroredBuffer::copy_rows(int first, int end, Newer from) {
  const Bytes pitch = row_bytes(columns());
  const Bytes used = columns() * sizeof(float);
  while (first < end) {
    if (newer_[first] != from) {
      ++first;
      continue;
    }
    const int limit = std::min(end, first + static_cast<int>(kStagingBytes / pitch));
    int last = first;
    while (last < limit && newer_[last] == from) {
      newer_[last] = Newer::neither;
      ++last;
    }
    if (from == Newer::host) {
      std::byte* staged = queue_.upload(range_of(first, last));
      for (; first < last; ++first, staged += pitch) std::memcpy(staged, mirror()[first], used);
    } else {
      queue_.download(range_of(first, last), [=, this](const std::byte* staged) {
        for (int row = first; row < last; ++row, staged += pitch) std::memcpy(mirror()[row], staged, used);
      });
      first = last;
    }
  }
}

void MirroredBuffer::fetch(Rows rows) {
  static_cast<MirroredBuffer&>(*rows.buffer).copy_rows(rows.first, rows.first + rows.count, Newer::device);
}

HostRows MirroredBuffer::on_host(Rows rows, Use use) {
  auto& self = static_cast<MirroredBuffer&>(*rows.buffer);
  if (use != Use::replace) fetch(rows);
  self.queue_.wait_for_downloads();
  if (use != Use::read) std::fill_n(self.newer_.begin() + rows.first, rows.count, Newer::host);
  return {self.mirror()[rows.first], self.stride()};
}

Range MirroredBuffer::on_device(Rows rows, Use use) {
  auto& self = static_cast<MirroredBuffer&>(*rows.buffer);
  if (use != Use::replace) self.copy_rows(rows.first, rows.first + rows.count, Newer::host);
  if (use != Use::read) std::fill_n(self.newer_.begin() + rows.first, rows.count, Newer::device);
  return self.range_of(rows.first, rows.first + rows.count);
}

}  // namespace quire::accel::board
