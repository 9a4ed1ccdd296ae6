#version 450
// Gives one chunk of a row's logits their exact terms, their cap, their masks and their adjustments.
#include "common/workgroup.glsl"
#include "common/reduce.glsl"
#include "step/shortlist.glsl"

layout(binding = 0) buffer Logits { float logits[]; };
layout(binding = 1) readonly buffer Requests { uint requests[]; };
layout(binding = 2) readonly buffer Constants { float constants[]; };
layout(binding = 3) readonly buffer Lists { float lists[]; };

layout(push_constant) uniform Finishing {
  uint vocabulary;
  uint stride;
  uint offsets;  // in `constants`
  float cap;     // 0: none
};

shared uint masks[kChunkTokens / 32];
shared vec3 adjustments[kChunkTokens];  // as in TokenAdjustment

// As cap x tanh(logit / cap), whose error on a device is not in proportion to a small result.
float capped(float logit) {
  const float x = clamp(logit / cap, -20, 20);
  const float square = x * x;
  const float series = x + x * square * (-1.0 / 3 + square * (2.0 / 15 - square * (17.0 / 315)));
  return cap * (abs(x) < 0.2 ? series : 1 - 2 / (exp(2 * x) + 1));
}

void main() {
  const uint lane = gl_LocalInvocationIndex;
  const uint row = gl_WorkGroupID.y;
  const uint request = row * kRequestWords;
  if (requests[request + kLength] == 0) return;

  const uint first = gl_WorkGroupID.x * kChunkTokens;
  if (lane < masks.length()) masks[lane] = 0;
  for (uint at = lane; at < kChunkTokens; at += kLanes) adjustments[at] = vec3(0, 1, 0);
  barrier();
  for (uint range = lane; range < requests[request + kMaskCount]; range += kLanes) {
    const uint at = requests[request + kMasks] + 2 * range;
    const uint end = min(requests[at + 1], first + kChunkTokens);
    for (uint token = max(requests[at], first); token < end; token = (token | 31) + 1) {
      const uint count = min(end - token, 32 - token % 32);
      atomicOr(masks[(token - first) / 32], ~0u >> 32 - count << token % 32);
    }
  }
  for (uint index = lane; index < requests[request + kAdjustmentCount]; index += kLanes) {
    const uint at = requests[request + kAdjustments] + 4 * index;
    if (requests[at] - first >= kChunkTokens) continue;
    adjustments[requests[at] - first] = uintBitsToFloat(uvec3(requests[at + 1], requests[at + 2], requests[at + 3]));
  }
  barrier();

  for (uint token = first + lane; token < min(first + kChunkTokens, vocabulary); token += kLanes) {
    float logit = logits[row * stride + token] + constants[offsets + token] + lists[row * kListStride + kCommonTerm];
    // A logit that is not a number is masked too.
    const bool allowed = logit > kLowest && (masks[(token - first) / 32] >> token % 32 & 1) == 0;
    if (cap != 0) logit = capped(logit);
    const vec3 adjustment = adjustments[token - first];
    logit += adjustment.x;
    if (adjustment.y != 1) logit = logit > 0 ? logit / adjustment.y : logit * adjustment.y;
    logit -= adjustment.z;
    logits[row * stride + token] = allowed ? logit : kLowest;
  }
}
