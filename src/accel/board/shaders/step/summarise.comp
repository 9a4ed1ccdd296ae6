#version 450
// Sums up one chunk of a zone.
#include "common/workgroup.glsl"
#include "step/zone.glsl"

void main() {
  const uint chunk = gl_WorkGroupID.x;
  if (most_listed() == 0 || chunk < first_chunk() || chunk >= end_chunk()) return;
  const vec4 summary = summarise(chunk);
  if (gl_LocalInvocationIndex == 0) summaries[summary_at(chunk)] = summary;
}
