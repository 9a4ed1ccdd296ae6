#pragma once

#include <vector>

#include "accel/board/device/queue.h"
#include "accel/board/sizes.h"
#include "base/pages.h"

namespace quire::accel::board {

// Rows on the device, with a mirror on the host. A row is copied only when one side needs what the other has changed,
// and the mirror of rows that the host never sees is never touched.
class MirroredBuffer : public Buffer {
 public:
  enum class Use { read, change, replace };

  MirroredBuffer(Queue& queue, int rows, int columns);

  // All take rows of a MirroredBuffer.
  static HostRows on_host(Rows rows, Use use);
  // Asks for what on_host() will need, without waiting for it.
  static void fetch(Rows rows);
  static Range on_device(Rows rows, Use use);

 private:
  enum class Newer : std::uint8_t { neither, host, device };

  HostRows mirror() const { return {mirror_.data<float>(), stride()}; }
  Range range_of(int first, int end) const;
  void copy_rows(int first, int end, Newer from);

  Queue& queue_;
  Range memory_;  // [rows][device_stride]
  Pages mirror_;  // [rows][stride]
  std::vector<Newer> newer_;
};

}  // namespace quire::accel::board
