// Every shader has 64 invocations, which work together through shared memory alone: no subgroup size is assumed.
#extension GL_EXT_control_flow_attributes : require

// Each product is compiled twice. With TEXELS it fetches its operands through the texture unit, straight into
// registers. Otherwise it stages them in shared memory, which any device can do. The sums are the same.

const uint kLanes = 64;
layout(local_size_x = 64) in;

#ifdef TEXELS
// Other views of bindings 0 and 1.
layout(binding = 4) uniform textureBuffer left_texels;
layout(binding = 5) uniform textureBuffer right_texels;
#endif

// Adds four products in order. Every sum over depth is a chain of these, whichever shader runs it, and `precise`
// stops the driver from regrouping them: that is why a row has the same bits alone and in a batch.
float add_products(float sum, vec4 left, vec4 right) {
  precise float next = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  return next;
}
