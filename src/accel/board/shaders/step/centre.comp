#version 450
// Takes the mean state from one final state, and works out the two terms that its logits need.
#include "common/workgroup.glsl"
#include "common/reduce.glsl"
#include "step/shortlist.glsl"

layout(binding = 0) readonly buffer States { float states[]; };
layout(binding = 1) readonly buffer Constants { float constants[]; };
layout(binding = 2) writeonly buffer Centred { float centred[]; };
layout(binding = 3) writeonly buffer Lists { float lists[]; };

layout(push_constant) uniform Centring {
  uint width;
  uint stride;
  uint mean_state;  // in `constants`, like the next
  uint mean_row;
  float error_factor;
};

void main() {
  const uint row = gl_WorkGroupID.x;
  vec4 sums = vec4(0);
  for (uint at = gl_LocalInvocationIndex; at < width; at += kLanes) {
    const float state = states[row * stride + at];
    const float deviation = state - constants[mean_state + at];
    centred[row * stride + at] = deviation;
    sums.xy += vec2(state * constants[mean_row + at], deviation * deviation);
  }
  sums = sum_of_all(sums);
  if (gl_LocalInvocationIndex != 0) return;
  lists[row * kListStride + kCommonTerm] = sums.x;
  lists[row * kListStride + kReach] = error_factor * sqrt(sums.y / width);
}
