#pragma once

#include "accel/backend.h"
#include "base/pages.h"

namespace quire::accel::cpu {

class HostBuffer : public Buffer {
 public:
  HostBuffer(int rows, int columns) : Buffer(rows, columns), pages_(bytes_for(rows, columns)) {}

  static Bytes bytes_for(int rows, int columns) { return Bytes(rows) * stride_for(columns) * sizeof(float); }

  // `rows` must be of a HostBuffer.
  static HostRows view(Rows rows) {
    const auto& buffer = static_cast<const HostBuffer&>(*rows.buffer);
    return {HostRows{buffer.pages_.data<float>(), buffer.stride()}[rows.first], buffer.stride()};
  }

 private:
  Pages pages_;
};

}  // namespace quire::accel::cpu
