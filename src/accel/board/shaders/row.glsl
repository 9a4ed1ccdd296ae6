// One row times 64 columns, a column for each invocation. The row passes through shared memory, and each element of
// the right side is read once. The operands come from projection.glsl or heads.glsl.

shared vec4 left_quads[kLanes];

void main() {
  const uint lane = gl_LocalInvocationIndex;
  const uint row = gl_WorkGroupID.y;
  const uint column = gl_GlobalInvocationID.x;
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
  if (column < columns) store(row, column, sum);
}
