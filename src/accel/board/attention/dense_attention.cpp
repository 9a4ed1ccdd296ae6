#include "accel/board/attention/dense_attention.h"

#include <algorithm>
#include <cmath>

#include "accel/board/device/mirrored_buffer.h"
#include "accel/board/linear/product.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

// As shaders/attention/heads.glsl declares them, after the product's sizes.
struct HeadStrides {
  int left, left_head;
  int first_right, right_head, right_column, right_depth, right_in_halves;
  int output, output_head;
};

void multiply_heads(Queue& queue, const ShaderProduct& product, std::initializer_list<Range> operands,
                    HeadStrides strides, float scale) {
  const struct {
    int rows, columns, groups, depth;
    HeadStrides strides;
    float scale;
  } arguments{product.rows, product.columns, product.groups(), product.depth, strides, scale};
  queue.dispatch(
      product.shader(Dispatch::heads_row, Dispatch::heads_tile), operands, arguments,
      product.workgroups(queue.device()),
      TexelFormats{VK_FORMAT_R32_SFLOAT, strides.right_in_halves != 0 ? VK_FORMAT_R16_SFLOAT : VK_FORMAT_R32_SFLOAT});
}

class DeviceEncoderAttention : public EncoderAttention {
 public:
  DeviceEncoderAttention(Queue& queue, int heads, int head_size) : queue_(queue), heads_(heads), size_(head_size) {}

  void set_keys(Rows qkv) override {
    keys_ = {.rows = MirroredBuffer::on_device(qkv, MirroredBuffer::Use::read),
             .count = qkv.count,
             .stride = device_stride(qkv.buffer->columns()),
             .first_key = heads_ * size_,
             .heads = heads_,
             .head_size = size_};
  }

  void attend(Rows qkv, Rows output) override {
    record_attention(queue_, keys_, 1 / std::sqrt(static_cast<float>(size_)), qkv, output);
  }

 private:
  Queue& queue_;
  int heads_;
  int size_;
  DeviceKeys keys_{};
};

}  // namespace

void record_attention(Queue& queue, const DeviceKeys& keys, float scale, Rows queries, Rows output) {
  using Use = MirroredBuffer::Use;
  const Range& scores = queue.scratch();  // [rows][heads][score_stride]
  const int score_stride = device_stride(keys.count);
  const int most = whole_tiles(kScratchBytes / (keys.heads * row_bytes(keys.count)));
  const int size = keys.head_size;
  const int halves = keys.halves ? 1 : 0;
  const bool replaces = keys.heads * size == output.buffer->columns();
  for (int done = 0; done < queries.count; done += most) {
    const int rows = std::min(most, queries.count - done);
    const Range asking = MirroredBuffer::on_device({queries.buffer, queries.first + done, rows}, Use::read);
    const Range answers =
        MirroredBuffer::on_device({output.buffer, output.first + done, rows}, replaces ? Use::replace : Use::change);
    multiply_heads(queue, {rows, keys.count, size, keys.heads}, {asking, keys.rows, scores},
                   {.left = device_stride(queries.buffer->columns()),
                    .left_head = size,
                    .first_right = keys.first_key,
                    .right_head = size,
                    .right_column = keys.stride,
                    .right_depth = 1,
                    .right_in_halves = halves,
                    .output = keys.heads * score_stride,
                    .output_head = score_stride},
                   scale);
    queue.dispatch({Dispatch::softmax}, {scores}, std::array{keys.count, score_stride}, {rows * keys.heads});
    multiply_heads(queue, {rows, size, keys.count, keys.heads}, {scores, keys.rows, answers},
                   {.left = keys.heads * score_stride,
                    .left_head = score_stride,
                    .first_right = keys.first_key + keys.heads * size,
                    .right_head = size,
                    .right_column = 1,
                    .right_depth = keys.stride,
                    .right_in_halves = halves,
                    .output = device_stride(output.buffer->columns()),
                    .output_head = size},
                   1);
  }
}

std::unique_ptr<EncoderAttention> make_encoder_attention(Queue& queue, int rows, int heads, int head_size) {
  if (rows * row_bytes(3 * heads * head_size) > kBindingBytes || heads * row_bytes(rows) > kScratchBytes) {
    reject("an encoder of {} rows and {} heads of {} is too large for the board", rows, heads, head_size);
  }
  return std::make_unique<DeviceEncoderAttention>(queue, heads, head_size);
}

}  // namespace quire::accel::board
