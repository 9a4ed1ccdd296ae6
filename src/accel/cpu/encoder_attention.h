#pragma once

#include <memory>

#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

struct EncoderShape {
  int rows;
  int heads;
  int head_size;
  execution::Precision precision;
};

// Its operations take rows of a HostBuffer.
std::unique_ptr<EncoderAttention> make_encoder_attention(Workers& workers, const EncoderShape& shape);

Bytes encoder_attention_bytes(const EncoderShape& shape);

}  // namespace quire::accel::cpu
