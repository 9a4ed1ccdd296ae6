#version 450
// Turns one row of scores into weights, in place.
#include "workgroup.glsl"
#include "reduce.glsl"

layout(binding = 0) buffer Scores { float scores[]; };

layout(push_constant) uniform Softmax {
  uint keys;
  uint stride;
};

void main() {
  const uint start = gl_WorkGroupID.x * stride;
  const uint first = start + gl_LocalInvocationIndex;
  const uint end = start + keys;
  float most = scores[start];
  for (uint at = first; at < end; at += kLanes) most = max(most, scores[at]);
  most = reduce(most, true);
  float total = 0;
  for (uint at = first; at < end; at += kLanes) {
    const float term = exp(max(scores[at] - most, -80));
    scores[at] = term;
    total += term;
  }
  total = reduce(total, false);
  for (uint at = first; at < end; at += kLanes) scores[at] /= total;
}
