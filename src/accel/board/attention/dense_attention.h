#pragma once

#include <memory>

#include "accel/backend.h"
#include "accel/board/device/queue.h"

namespace quire::accel::board {

// Rows on the device that hold each head's K and then each head's V. Offsets and strides count elements.
struct DeviceKeys {
  Range rows;
  int count;
  int stride;
  int first_key;
  int heads;
  int head_size;
  bool halves;
};

// Records unmasked attention of every head: scores, their softmax, then the weighted values.
void record_attention(Queue& queue, const DeviceKeys& keys, float scale, Rows queries, Rows output);

// Reads K and V where their projection left them.
std::unique_ptr<EncoderAttention> make_encoder_attention(Queue& queue, int rows, int heads, int head_size);

}  // namespace quire::accel::board
