#include "accel/meter.h"

#include <algorithm>

#include "accel/board/sizes.h"
#include "accel/cpu/encoder_attention.h"
#include "accel/cpu/host_buffer.h"
#include "accel/cpu/packed_linear.h"
#include "accel/cpu/paged_attention.h"
#include "base/host.h"

namespace quire::accel {

Meter::Meter(const BackendOptions& options)
    : precision_(options.precision), threads_(options.threads ? *options.threads : usable_processors()) {
  if (options.kind == BackendKind::board) board_ = options.board;
}

std::unique_ptr<Buffer> Meter::allocate(int rows, int columns) {
  buffers_ += cpu::HostBuffer::bytes_for(rows, columns);
  if (board_) pool_ += board::pool_charge(rows * board::row_bytes(columns));
  return nullptr;
}

std::unique_ptr<Linear> Meter::pack(const LinearSpec& spec) {
  if (board_) {
    pool_ += board::linear_charge(spec);
    return nullptr;
  }
  weights_ += cpu::PackedLinear::bytes_for(spec, precision_);
  kernel_scratch_ = std::max(kernel_scratch_, cpu::PackedLinear::scratch_bytes_for(spec, precision_, threads_));
  return nullptr;
}

std::unique_ptr<EncoderAttention> Meter::make_encoder_attention(int rows, int heads, int head_size) {
  if (!board_) buffers_ += cpu::encoder_attention_bytes({rows, heads, head_size, precision_});
  return nullptr;
}

void Meter::reserve_cross(const execution::KvLayout& layout, int keys) {
  if (board_) pool_ += board::cross_slots(*board_, layout) * board::pool_charge(board::cross_bytes(layout, keys));
}

void Meter::reserve_attention(int keys, int head_size) {
  buffers_ += threads_ * cpu::PagedAttention::scratch_bytes_for(keys, head_size);
}

}  // namespace quire::accel
