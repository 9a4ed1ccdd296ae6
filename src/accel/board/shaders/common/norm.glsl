// A norm is (input - mean) x factor, and then its gain and bias. It needs reduce.glsl and an array `inputs`.
struct NormTerms {
  float mean;
  float factor;
};

NormTerms norm_terms(uint start, uint count, bool centred, float epsilon) {
  const uint lane = gl_LocalInvocationIndex;
  float mean = 0;
  if (centred) {
    float sum = 0;
    for (uint at = lane; at < count; at += kLanes) sum += inputs[start + at];
    mean = sum_of_all(sum) / count;
  }
  float squares = 0;
  for (uint at = lane; at < count; at += kLanes) {
    const float deviation = inputs[start + at] - mean;
    squares += deviation * deviation;
  }
  return NormTerms(mean, inversesqrt(sum_of_all(squares) / count + epsilon));
}
