// One row times 64 columns, a column for each invocation. Each element of the right side is read once.
// The operands come from projection.glsl or heads.glsl.

#ifdef TEXELS

float sum_over_depth(uint row, uint column) {
  float sum = 0;
  for (uint quad = 0; quad < quads; ++quad) sum = add_products(sum, load_left(row, quad), widen(load_right(column, quad)));
  return sum;
}

#else

shared vec4 left_quads[kLanes];

float sum_over_depth(uint row, uint column) {
  const uint lane = gl_LocalInvocationIndex;
  float sum = 0;
  for (uint first = 0; first < quads; first += kLanes) {
    const uint count = min(kLanes, quads - first);
    if (lane < count) left_quads[lane] = load_left(row, first + lane);
    barrier();
    for (uint quad = 0; quad < count; ++quad) {
      sum = add_products(sum, left_quads[quad], widen(load_right(column, first + quad)));
    }
    barrier();
  }
  return sum;
}

#endif

void main() {
  const uint row = gl_WorkGroupID.y;
  const uint column = gl_GlobalInvocationID.x;
  const float sum = sum_over_depth(row, column);
  if (column < columns) store(row, column, sum);
}
