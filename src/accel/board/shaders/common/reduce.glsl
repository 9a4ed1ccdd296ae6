// Sums and maxima over a workgroup. Every invocation must call them, and each gets the result.

shared vec4 partials[kLanes];

vec4 combine(vec4 one, vec4 other, bool largest) {
  precise vec4 sum = one + other;
  return largest ? max(one, other) : sum;
}

#ifdef SUBGROUPS

vec4 reduce(vec4 values, bool largest) {
  const vec4 own = largest ? subgroupMax(values) : subgroupAdd(values);
  barrier();
  if (subgroupElect()) partials[gl_SubgroupID] = own;
  barrier();
  vec4 result = partials[0];
  for (uint subgroup = 1; subgroup < gl_NumSubgroups; ++subgroup) result = combine(result, partials[subgroup], largest);
  return result;
}

#else

vec4 reduce(vec4 values, bool largest) {
  const uint lane = gl_LocalInvocationIndex;
  barrier();
  partials[lane] = values;
  [[unroll]] for (uint reach = kLanes / 4; reach > 0; reach /= 4) {
    barrier();
    if (lane < reach) {
      partials[lane] = combine(combine(partials[lane], partials[lane + reach], largest),
                               combine(partials[lane + 2 * reach], partials[lane + 3 * reach], largest), largest);
    }
  }
  barrier();
  return partials[0];
}

#endif

vec4 sum_of_all(vec4 values) { return reduce(values, false); }
vec4 max_of_all(vec4 values) { return reduce(values, true); }
float sum_of_all(float value) { return sum_of_all(vec4(value)).x; }
float max_of_all(float value) { return max_of_all(vec4(value)).x; }
