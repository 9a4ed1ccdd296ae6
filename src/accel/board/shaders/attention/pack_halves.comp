#version 450
// Rounds one row to fp16, saturating.
#include "common/workgroup.glsl"
#include "common/halves.glsl"

layout(binding = 0) readonly buffer Inputs { vec2 inputs[]; };
layout(binding = 1) writeonly buffer Outputs { uint outputs[]; };

// All are in pairs of elements.
layout(push_constant) uniform Halving {
  uint pairs;
  uint input_stride;
  uint first_output;
};

void main() {
  const uint row = gl_WorkGroupID.x;
  for (uint at = gl_LocalInvocationIndex; at < pairs; at += kLanes) {
    outputs[first_output + row * pairs + at] = narrow_to_halves(inputs[row * input_stride + at]);
  }
}
