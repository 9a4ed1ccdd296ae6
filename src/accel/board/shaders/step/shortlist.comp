#version 450
// Takes the best tokens out of a zone, one at a time. Each logit and each summary is read and written by one
// invocation only, so none waits for another's memory.
#include "common/workgroup.glsl"
#include "step/zone.glsl"

layout(binding = 3) buffer Lists { float lists[]; };

// The highest logit that is left, and the first token that has it.
vec2 best_left() {
  vec2 own = vec2(kLowest, 0);
  for (uint chunk = first_chunk() + gl_LocalInvocationIndex; chunk < end_chunk(); chunk += kLanes) {
    const vec2 best = summaries[summary_at(chunk)].xy;
    if (best.x > own.x) own = best;
  }
  const float highest = max_of_all(own.x);
  return vec2(highest, -max_of_all(own.x == highest ? -own.y : kLowest));
}

void take_out(uint token) {
  const uint lane = gl_LocalInvocationIndex;
  const uint chunk = token / kChunkTokens;
  if (lane == token % kLanes) logits[ROW * stride + token] = kLowest;
  const vec4 summary = summarise(chunk);
  if (lane == (chunk - first_chunk()) % kLanes) summaries[summary_at(chunk)] = summary;
}

void main() {
  if (most_listed() == 0) return;
  const uint lane = gl_LocalInvocationIndex;
  const uint list = zone_start(ROW, ZONE);
  vec2 best = best_left();
  const float steepness = uintBitsToFloat(requests[ROW * kRequestWords + kSteepness]);
  const float least_to_win = best.x - steepness * lists[ROW * kListStride + kReach];
  uint count = 0;
  uint contenders = 0;
  while (best.x > kLowest && count < kLongestShortlist && (count < most_listed() || best.x >= least_to_win)) {
    if (lane < 2) lists[list + 3 + 2 * count + lane] = lane == 0 ? best.y : best.x;
    ++count;
    if (best.x >= least_to_win) ++contenders;
    take_out(uint(best.y));
    best = best_left();
  }

  float rest = 0;
  for (uint chunk = first_chunk() + lane; chunk < end_chunk(); chunk += kLanes) {
    const vec4 summary = summaries[summary_at(chunk)];
    rest += summary.z * exp_below(summary.x, best.x);
  }
  rest = sum_of_all(rest);
  if (lane != 0) return;
  lists[list] = float(count);
  lists[list + 1] = float(contenders);
  lists[list + 2] = rest > 0 ? best.x + log(rest) : kLowest;
}
