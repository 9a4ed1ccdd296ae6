// The rotation of int8 and int4 layers, as in cpu/kernels/quantize.h: a reflection among a row's equal parts, and a
// Hadamard transform of each 64 values. Done twice, it multiplies by 64. It needs a function quad_at().

shared vec4 unrotated[kLanes];

// Every invocation must call it, and neighbours ask for neighbouring quads.
vec4 rotated_quad(uint quad, uint quads, uint parts) {
  const uint lane = gl_LocalInvocationIndex;
  const uint spacing = quads / parts;
  vec4 own = vec4(0);
  vec4 sum = vec4(0);
  for (uint at = quad % spacing; at < quads; at += spacing) {
    const vec4 values = quad_at(at);
    if (at == quad) own = values;
    sum += values;
  }
  if (parts > 1) own -= sum * (2.0 / parts);
  own = own.xxzz + own.yyww * vec4(1, -1, 1, -1);
  unrotated[lane] = own.xyxy + own.zwzw * vec4(1, 1, -1, -1);
  barrier();
  vec4 rotated = vec4(0);
  for (uint other = 0; other < 16; ++other) {
    rotated += unrotated[lane / 16 * 16 + other] * (bitCount(lane & other) % 2 == 0 ? 1 : -1);
  }
  return rotated;
}
