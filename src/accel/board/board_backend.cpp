#include "accel/board/board_backend.h"

#include <spdlog/spdlog.h>

#include "accel/board/attention/dense_attention.h"
#include "accel/board/board.h"
#include "accel/board/device/mirrored_buffer.h"
#include "accel/board/linear/resident_linear.h"
#include "accel/cpu/packed_attention.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

std::unique_ptr<Backend> backend_on(std::shared_ptr<OpenBoard> board, execution::Precision precision) {
  if (board->options.attention == BoardAttention::device) return make_whole_step_backend(std::move(board), precision);
  return make_host_attention_backend(std::move(board), precision);
}

}  // namespace

std::unique_ptr<Backend> open(const BackendOptions& options) {
  return backend_on(std::make_shared<OpenBoard>(options), options.precision);
}

OpenBoard::OpenBoard(const BackendOptions& backend)
    : options(backend.board),
      workers(cpu::kernels_for(backend.chosen_isa()), backend.chosen_threads()),
      paged(workers),
      queue(options) {
  if (options.attention == BoardAttention::device) tables.emplace(queue);
  spdlog::info(
      "the board is {}{}", queue.device().name(),
      queue.device().physical().runs_in_software() ? ", which runs in software: --backend cpu is much faster" : "");
}

BoardBackend::BoardBackend(std::shared_ptr<OpenBoard> board, execution::Precision precision)
    : board_(std::move(board)), precision_(precision) {
  if (precision == execution::Precision::fp32) fail(Fault::usage, "the board keeps no weights in fp32");
}

std::unique_ptr<Backend> BoardBackend::for_model(execution::Precision wanted, Bytes /*weight_bytes*/) {
  return backend_on(board_, wanted);
}

std::unique_ptr<Buffer> BoardBackend::allocate(int rows, int columns) {
  return std::make_unique<MirroredBuffer>(queue(), rows, columns);
}

std::unique_ptr<Linear> BoardBackend::pack(const LinearSpec& spec) {
  return std::make_unique<ResidentLinear>(spec, precision_, queue(), board_->workers);
}

std::unique_ptr<EncoderAttention> BoardBackend::make_encoder_attention(int rows, int heads, int head_size) {
  return board::make_encoder_attention(queue(), rows, heads, head_size);
}

HostRows BoardBackend::read(Rows rows) { return MirroredBuffer::on_host(rows, MirroredBuffer::Use::read); }

HostRows BoardBackend::write(Rows rows) { return MirroredBuffer::on_host(rows, MirroredBuffer::Use::change); }

HostRows BoardBackend::overwrite(Rows rows) { return MirroredBuffer::on_host(rows, MirroredBuffer::Use::replace); }

void BoardBackend::will_read(Rows rows) { MirroredBuffer::fetch(rows); }

void BoardBackend::linear(const Linear& linear, Rows input, Rows output, const Linear* /*next*/) {
  static_cast<const ResidentLinear&>(linear).record(queue(), input, output,
                                                    {.separately = board_->options.separate_qkv});
}

void BoardBackend::refined_linear(const Linear& linear, Rows input, Rows output) {
  static_cast<const ResidentLinear&>(linear).record(queue(), input, output,
                                                    {.separately = board_->options.separate_qkv, .refined = true});
}

void BoardBackend::grouped_linear(std::span<const RowGroup> /*groups*/, std::span<const int> /*sources*/,
                                  Rows /*input*/, Rows /*output*/) {
  fail(Fault::internal, "the board runs no experts");
}

void BoardBackend::packed_attention(int heads, std::span<const PackedText> texts, Rows qkv, Rows output) {
  const HostRows input = read(qkv);
  cpu::attend_within_texts(board_->workers, heads, output.buffer->columns(), texts, input, overwrite(output));
}

}  // namespace quire::accel::board
