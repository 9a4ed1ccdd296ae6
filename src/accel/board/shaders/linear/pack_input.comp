#version 450
// Makes the rows of floats that fp16 weights multiply.
#include "common/workgroup.glsl"
#include "linear/input_row.glsl"

layout(binding = 2) writeonly buffer Packed { vec4 packed_rows[]; };  // [rows][quads]

void main() {
  measure_row();
  if (OWN_QUAD < depth / 4) packed_rows[ROW * depth / 4 + OWN_QUAD] = quad_at(OWN_QUAD);
}
