#version 450
// The product of one exact row of the head and one state.
#include "common/workgroup.glsl"
#include "common/reduce.glsl"

layout(binding = 0) readonly buffer States { float states[]; };
layout(binding = 1) readonly buffer Wanted { uint state_rows[]; };
layout(binding = 2) readonly buffer Exact { float exact_rows[]; };
layout(binding = 3) writeonly buffer Scores { float scores[]; };

layout(push_constant) uniform Rescoring {
  uint width;
  uint stride;
};

void main() {
  const uint pair = gl_WorkGroupID.x;
  float sum = 0;
  for (uint at = gl_LocalInvocationIndex; at < width; at += kLanes) {
    sum += states[state_rows[pair] * stride + at] * exact_rows[pair * width + at];
  }
  sum = sum_of_all(sum);
  if (gl_LocalInvocationIndex == 0) scores[pair] = sum;
}
