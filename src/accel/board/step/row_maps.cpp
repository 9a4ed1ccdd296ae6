#include "accel/board/step/row_maps.h"

#include "accel/board/device/mirrored_buffer.h"
#include "accel/board/step/resident_constants.h"

namespace quire::accel::board {

void record_row_map(Queue& queue, const RowMap& map, Rows input, Rows output, std::span<const float> shift) {
  // As shaders/step/map_rows.comp declares it.
  struct {
    int piece_size, first_column;
    std::uint32_t gain, bias;
    int centred;
    float epsilon, scale;
    RowMap::Join join;
    int input_stride, output_stride;
  } mapping{.piece_size = map.columns,
            .first_column = map.first_column,
            .gain = kAbsent,
            .bias = offset_in(map.constants, shift),
            .scale = map.scale,
            .join = map.join,
            .input_stride = device_stride(input.buffer->columns()),
            .output_stride = device_stride(output.buffer->columns())};
  if (map.norm != nullptr) {
    mapping.piece_size = static_cast<int>(map.norm->gain.size());
    mapping.gain = offset_in(map.constants, map.norm->gain);
    mapping.bias = offset_in(map.constants, map.norm->bias);
    mapping.centred = map.norm->kind == Norm::Kind::layer ? 1 : 0;
    mapping.epsilon = map.norm->epsilon;
  }
  const Range source = MirroredBuffer::on_device(input, MirroredBuffer::Use::read);
  const Range target = MirroredBuffer::on_device(output, MirroredBuffer::Use::change);
  queue.dispatch({Dispatch::map_rows}, {source, range_of(map.constants, source), target}, mapping,
                 {output.count, map.columns / mapping.piece_size});
}

}  // namespace quire::accel::board
