#include "accel/cpu/cpu_meter.h"

#include <algorithm>

#include "accel/cpu/encoder_attention.h"
#include "accel/cpu/host_buffer.h"
#include "accel/cpu/packed_linear.h"
#include "accel/cpu/paged_attention.h"

namespace quire::accel::cpu {

CpuMeter::CpuMeter(const BackendOptions& options)
    : math_(Isa::portable), precision_(options.precision), threads_(options.chosen_threads()) {}

std::unique_ptr<Buffer> CpuMeter::allocate(int rows, int columns) {
  buffers_ += HostBuffer::bytes_for(rows, columns);
  return nullptr;
}

std::unique_ptr<Linear> CpuMeter::pack(const LinearSpec& spec) {
  weights_ += PackedLinear::bytes_for(spec, precision_);
  kernel_scratch_ = std::max(kernel_scratch_, PackedLinear::scratch_bytes_for(spec, precision_, threads_));
  return nullptr;
}

std::unique_ptr<EncoderAttention> CpuMeter::make_encoder_attention(int rows, int heads, int head_size) {
  buffers_ += encoder_attention_bytes({rows, heads, head_size, precision_});
  return nullptr;
}

void CpuMeter::reserve_attention(int keys, int head_size) {
  buffers_ += threads_ * PagedAttention::scratch_bytes_for(keys, head_size);
}

}  // namespace quire::accel::cpu
