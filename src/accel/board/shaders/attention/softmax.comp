#version 450
// Turns one row of scores into weights, in place.
#include "common/workgroup.glsl"
#include "common/reduce.glsl"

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
  most = max_of_all(most);
  float total = 0;
  for (uint at = first; at < end; at += kLanes) {
    const float term = exp(max(scores[at] - most, -80));
    scores[at] = term;
    total += term;
  }
  total = sum_of_all(total);
  for (uint at = first; at < end; at += kLanes) scores[at] /= total;
}
