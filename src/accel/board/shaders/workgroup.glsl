// Every shader has 64 invocations, which work together through shared memory alone: no subgroup size is assumed.
#extension GL_EXT_control_flow_attributes : require

const uint kLanes = 64;
layout(local_size_x = 64) in;

// Adds four products in order. Every sum over depth is a chain of these, whichever shader runs it, and `precise`
// stops the driver from regrouping them: that is why a row has the same bits alone and in a batch.
float add_products(float sum, vec4 left, vec4 right) {
  precise float next = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  return next;
}
