shared float partials[kLanes];

// The sum, or the largest, of one value from each invocation.
float reduce(float value, bool largest) {
  const uint lane = gl_LocalInvocationIndex;
  barrier();
  partials[lane] = value;
  [[unroll]] for (uint reach = kLanes / 4; reach > 0; reach /= 4) {
    barrier();
    if (lane < reach) {
      const vec4 four = vec4(partials[lane], partials[lane + reach], partials[lane + 2 * reach], partials[lane + 3 * reach]);
      partials[lane] = largest ? max(max(four.x, four.y), max(four.z, four.w)) : (four.x + four.y) + (four.z + four.w);
    }
  }
  barrier();
  return partials[0];
}
