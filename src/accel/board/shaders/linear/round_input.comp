#version 450
// Makes the rows of int8 that integer weights multiply. Each group of 32 inputs has a scale of its own.
#include "common/workgroup.glsl"
#include "linear/input_row.glsl"
#include "linear/rotation.glsl"

// [rows][passes][groups]: two pieces of codes, and a third with the scale and the sum.
layout(binding = 2) writeonly buffer Rounded { uvec4 rounded[]; };

shared vec4 exact[kLanes];

// Leaves in `exact` what the rounding lost.
void round_group(uint first_quad, uint target) {
  vec4 reach = vec4(0);
  for (uint quad = 0; quad < 8; ++quad) reach = max(reach, abs(exact[first_quad + quad]));
  const float scale = max(max(reach.x, reach.y), max(reach.z, reach.w)) / 127;
  const float factor = scale > 1e-30 ? 1 / scale : 0;
  uint words[8];
  vec4 sums = vec4(0);
  [[unroll]] for (uint quad = 0; quad < 8; ++quad) {
    const vec4 codes = roundEven(exact[first_quad + quad] * factor);
    exact[first_quad + quad] -= codes * scale;
    sums += codes;
    const uvec4 bytes = uvec4(ivec4(codes)) & 255;
    words[quad] = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
  }
  rounded[3 * target] = uvec4(words[0], words[1], words[2], words[3]);
  rounded[3 * target + 1] = uvec4(words[4], words[5], words[6], words[7]);
  rounded[3 * target + 2] = floatBitsToUint(vec4(scale, dot(sums, vec4(1)) * scale, 0, 0));
}

void main() {
  const uint lane = gl_LocalInvocationIndex;
  measure_row();
  if (mixed_parts != 0) {
    exact[lane] = rotated_quad(OWN_QUAD, depth / 4, mixed_parts);
  } else {
    exact[lane] = quad_at(OWN_QUAD);
  }
  barrier();
  const uint groups = depth / 32;
  const uint group = gl_WorkGroupID.y * kLanes / 8 + lane;
  if (lane >= kLanes / 8 || group >= groups) return;
  for (uint pass = 0; pass < passes; ++pass) round_group(8 * lane, (ROW * passes + pass) * groups + group);
}
