#version 450
// Unpacks one output's weights as a row, which is how a table of embeddings is read.
#include "common/workgroup.glsl"
#include "common/halves.glsl"
#include "linear/panels.glsl"
#include "linear/integer_weights.glsl"

layout(binding = 0) readonly buffer Wanted { uint wanted[]; };
layout(binding = 2) buffer Outputs { float outputs[]; };
layout(binding = 3) readonly buffer Affine { vec2 gains_and_biases[]; };

layout(push_constant) uniform Gathering {
  uint first_column;  // of this slab
  uint columns;
  uint width;
  uint stride;
  uint mixed_parts;  // as in input_row.glsl
  uint adds;
  Panels panels;
};

uint column;

vec4 quad_at(uint quad) {
  if (kCodes == kHalves) return widen_halves(weight_pairs[halves_at(panels, column, quad)]);
  const Weights weights = load_weights(panels, column, quad / 8);
  const bool is_low = quad % 8 < 4;
  const uvec4 levels = is_low ? weights.low : weights.high;
  return signed_bytes(levels[quad % 4]) * (is_low ? weights.scales.x : weights.scales.y) - weights.minimum;
}

#include "linear/rotation.glsl"

void main() {
  const uint row = gl_WorkGroupID.x;
  column = wanted[row] - first_column;
  if (column >= columns) return;
  const uint quads = 8 * panels.groups;
  const uint quad = gl_WorkGroupID.y * kLanes + gl_LocalInvocationIndex;
  vec4 values;
  if (mixed_parts != 0) {
    values = rotated_quad(quad, quads, mixed_parts) * bias_and_scale(panels, column).y;
  } else {
    values = quad_at(min(quad, quads - 1));
  }
  for (uint at = 4 * quad; at < min(4 * quad + 4, width); ++at) {
    float value = values[at % 4];
    if (mixed_parts != 0) value *= gains_and_biases[at].x;
    if (adds != 0) value += outputs[row * stride + at];
    outputs[row * stride + at] = value;
  }
}
