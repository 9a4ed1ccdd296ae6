#version 450
// Reads a buffer once, to measure how fast the device can.
#define INVOCATIONS 128
#include "common/workgroup.glsl"

layout(binding = 0) readonly buffer Source { uvec4 pieces[]; };
layout(binding = 1) writeonly buffer Sink { uvec4 sink; };

layout(push_constant) uniform Reading { uint rounds; };

void main() {
  const uint first = gl_WorkGroupID.x * rounds * kLanes + gl_LocalInvocationIndex;
  uvec4 sum = uvec4(0);
  for (uint round = 0; round < rounds; round += 4) {
    [[unroll]] for (uint ahead = 0; ahead < 4; ++ahead) sum += pieces[first + (round + ahead) * kLanes];
  }
  // The compiler cannot tell that this hardly ever holds, so it keeps the reads.
  if (sum == uvec4(1, 2, 3, 4)) sink = sum;
}
