// Depth comes in groups of 32 steps, which are dealt out to 16 slices in turn. A slice adds its groups in order, and
// then the slices are added in order. Every product's shader keeps to this, and `precise` stops the driver from
// regrouping the terms: that is why a row has the same bits alone and in a batch.
const uint kSlices = 16;
const uint kGroupQuads = 8;

float add_products(float sum, vec4 left, vec4 right) {
  precise float next = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  return next;
}
