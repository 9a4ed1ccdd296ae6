#version 450
// One piece of one row, as RowMap describes it. The input may be the output.
#include "common/workgroup.glsl"

layout(binding = 0) readonly buffer Inputs { float inputs[]; };
layout(binding = 1) readonly buffer Constants { float constants[]; };
layout(binding = 2) buffer Outputs { float outputs[]; };

#include "common/reduce.glsl"
#include "common/norm.glsl"

layout(push_constant) uniform Mapping {
  uint piece_size;
  uint first_column;
  uint gain;  // in `constants`, like the bias. Without one there is no norm
  uint bias;
  uint centred;
  float epsilon;
  float scale;
  uint join;
  uint input_stride;
  uint output_stride;
};

// As in RowMap::Join.
const uint kAdd = 1;
const uint kMultiply = 2;

void main() {
  const uint source = gl_WorkGroupID.x * input_stride + first_column + gl_WorkGroupID.y * piece_size;
  const uint target = gl_WorkGroupID.x * output_stride + gl_WorkGroupID.y * piece_size;
  NormTerms terms = NormTerms(0, 1);
  if (gain != kAbsent) terms = norm_terms(source, piece_size, centred != 0, epsilon);
  for (uint at = gl_LocalInvocationIndex; at < piece_size; at += kLanes) {
    float value = inputs[source + at];
    if (gain != kAbsent) value = (value - terms.mean) * terms.factor * constants[gain + at];
    if (bias != kAbsent) value += constants[bias + at];
    value *= scale;
    if (join == kAdd) value += outputs[target + at];
    if (join == kMultiply) value *= outputs[target + at];
    outputs[target + at] = value;
  }
}
