#include "accel/meter.h"

#include <algorithm>

#include "accel/cpu/encoder_attention.h"
#include "accel/cpu/host_buffer.h"
#include "accel/cpu/packed_linear.h"
#include "base/host.h"

namespace quire::accel {

Meter::Meter(const BackendOptions& options)
    : precision_(options.precision), threads_(options.threads ? *options.threads : usable_processors()) {}

std::unique_ptr<Buffer> Meter::allocate(int rows, int columns) {
  buffers_ += cpu::HostBuffer::bytes_for(rows, columns);
  return nullptr;
}

std::unique_ptr<Linear> Meter::pack(const LinearSpec& spec) {
  weights_ += cpu::PackedLinear::bytes_for(spec, precision_);
  kernel_scratch_ = std::max(kernel_scratch_, cpu::PackedLinear::scratch_bytes_for(spec, precision_, threads_));
  return nullptr;
}

std::unique_ptr<EncoderAttention> Meter::make_encoder_attention(int rows, int heads, int head_size) {
  buffers_ += cpu::encoder_attention_bytes({rows, heads, head_size, precision_});
  return nullptr;
}

}  // namespace quire::accel
