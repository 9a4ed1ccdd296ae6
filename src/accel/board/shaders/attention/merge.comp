#version 450
// Joins the segments of one head of one row, in order. One in which the row saw no key adds an exact zero.
#include "common/workgroup.glsl"
#include "attention/step_table.glsl"

layout(binding = 0) readonly buffer Inputs { float inputs[]; };
layout(binding = 2) readonly buffer Partials { float partials[]; };  // as attend.comp leaves them
layout(binding = 3) writeonly buffer Outputs { float outputs[]; };

layout(push_constant) uniform Merging {
  uint segments;
  uint head_size;
  uint stored_size;
  uint input_stride;
  uint output_stride;
  uint sinks;  // a word of the table
  uint gated;
};

void main() {
  const uint entry = gl_WorkGroupID.x;
  const uint head = gl_WorkGroupID.y;
  const uint spacing = stored_size + 4;
  const uint first = (entry * gl_NumWorkGroups.y + head) * segments * spacing;
  const uint end = first + segments * spacing;
  float sink = kLowest;
  if (sinks != kAbsent) sink = uintBitsToFloat(table[sinks + head]);
  float highest = sink;
  for (uint partial = first; partial < end; partial += spacing) highest = max(highest, partials[partial + stored_size]);

  for (uint at = gl_LocalInvocationIndex; at < head_size; at += kLanes) {
    precise float total = exp_below(sink, highest);
    precise float sum = 0;
    for (uint partial = first; partial < end; partial += spacing) {
      const float weight = exp_below(partials[partial + stored_size], highest);
      total += weight * partials[partial + stored_size + 1];
      sum += weight * partials[partial + at];
    }
    const uint column = head * head_size + at;
    sum /= total;
    if (gated != 0) sum /= 1 + exp(clamp(-inputs[row_of(entry) * input_stride + column], -80, 80));
    outputs[row_of(entry) * output_stride + column] = sum;
  }
}
