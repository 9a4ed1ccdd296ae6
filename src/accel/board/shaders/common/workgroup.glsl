#extension GL_EXT_control_flow_attributes : require

// A shader is compiled once for each set of the optional features that it names in board.cmake. Without any, it needs
// only Vulkan 1.1 at its least limits. None assumes a subgroup size.
//   TEXELS: a product fetches its operands through the texture unit, and uses no shared memory.
//   SUBGROUPS: sums and maxima start within each subgroup.
//   DOT: four int8 products are one instruction.
//   ADDRESSES: KV blocks are read through pointers, so that one dispatch reaches them all.
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif
#ifdef DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef ADDRESSES
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#endif

#ifndef INVOCATIONS
#define INVOCATIONS 64
#endif
const uint kLanes = INVOCATIONS;
layout(local_size_x = INVOCATIONS) in;

// In place of an offset.
const uint kAbsent = ~0u;
// In place of minus infinity, which Vulkan need not keep.
const float kLowest = -1e30;

// exp(value - highest), which is exactly 1 for the highest itself and exactly 0 for kLowest.
vec4 exp_below(vec4 value, vec4 highest) {
  precise vec4 term = exp(max(value - highest, -80));
  term = mix(term, vec4(1), equal(value, highest));
  return mix(term, vec4(0), equal(value, vec4(kLowest)));
}
float exp_below(float value, float highest) { return exp_below(vec4(value), vec4(highest)).x; }
