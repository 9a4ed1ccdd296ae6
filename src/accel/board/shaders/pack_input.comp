#version 450
// Makes one row of a linear layer's input: normalised, or joined from a window of rows, and padded with zeros.
#include "workgroup.glsl"
#include "reduce.glsl"

layout(binding = 0) readonly buffer Inputs { float inputs[]; };
layout(binding = 1) readonly buffer Norm { vec2 gains_and_biases[]; };
layout(binding = 2) writeonly buffer Packed { float packed_rows[]; };  // [rows][depth]

layout(push_constant) uniform Packing {
  uint columns;
  uint stride;
  uint window;
  uint row_step;
  uint depth;
  uint normalised;
  uint centred;
  float epsilon;
};

void main() {
  const uint lane = gl_LocalInvocationIndex;
  const uint start = gl_WorkGroupID.x * row_step * stride;
  float mean = 0;
  float factor = 1;
  if (normalised != 0) {
    float sum = 0;
    for (uint at = lane; at < columns; at += kLanes) sum += inputs[start + at];
    sum = reduce(sum, false);
    if (centred != 0) mean = sum / columns;
    float squares = 0;
    for (uint at = lane; at < columns; at += kLanes) {
      const float deviation = inputs[start + at] - mean;
      squares += deviation * deviation;
    }
    factor = inversesqrt(reduce(squares, false) / columns + epsilon);
  }
  for (uint at = lane; at < depth; at += kLanes) {
    float value = 0;
    if (at < window * columns) {
      value = inputs[start + at / columns * stride + at % columns];
      if (normalised != 0) value = (value - mean) * factor * gains_and_biases[at].x + gains_and_biases[at].y;
    }
    packed_rows[gl_WorkGroupID.x * depth + at] = value;
  }
}
