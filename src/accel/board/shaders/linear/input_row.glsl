// A row of a linear layer's input: normalised, or joined from a window of rows, and padded with zeros. A workgroup
// takes 64 quads of it, where a quad is 4 steps of depth.

layout(binding = 0) readonly buffer Inputs { float inputs[]; };
layout(binding = 1) readonly buffer Affine { vec2 gains_and_biases[]; };

// As in ResidentLinear.
layout(push_constant) uniform Packing {
  uint columns;
  uint stride;
  uint window;
  uint row_step;
  uint depth;
  uint normalised;
  uint centred;
  float epsilon;
  uint mixed_parts;  // of the rotation; 0: the weights are not rotated
  uint passes;       // 2: what rounding lost follows the row
};

#include "common/reduce.glsl"
#include "common/norm.glsl"

#define ROW gl_WorkGroupID.x
#define OWN_QUAD (gl_WorkGroupID.y * kLanes + gl_LocalInvocationIndex)

NormTerms terms = NormTerms(0, 1);

void measure_row() {
  if (normalised != 0) terms = norm_terms(ROW * row_step * stride, columns, centred != 0, epsilon);
}

vec4 quad_at(uint quad) {
  vec4 values = vec4(0);
  [[unroll]] for (uint step = 0; step < 4; ++step) {
    const uint at = 4 * quad + step;
    if (at >= window * columns) continue;
    float value = inputs[(ROW * row_step + at / columns) * stride + at % columns];
    if (normalised != 0 || mixed_parts != 0) {
      value = (value - terms.mean) * terms.factor * gains_and_biases[at].x + gains_and_biases[at].y;
    }
    values[step] = value;
  }
  return values;
}
