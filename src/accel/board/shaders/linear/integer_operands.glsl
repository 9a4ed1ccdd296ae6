// The operands of a layer with integer weights, and the step of its sums.
#include "linear/integer_weights.glsl"

// A group of a row, as round_input.comp leaves it.
struct Inputs {
  uvec4 low;
  uvec4 high;
  float scale;
  float sum;
};

#ifdef TEXELS
layout(binding = 4) uniform utextureBuffer left_texels;
uvec4 rounded_at(uint piece) { return texelFetch(left_texels, int(piece)); }
#else
layout(binding = 0) readonly buffer Rounded { uvec4 rounded[]; };
uvec4 rounded_at(uint piece) { return rounded[piece]; }
#endif

Inputs load_left(uint row, uint group) {
  const uint first = 3 * (row * groups + group);
  const vec2 terms = uintBitsToFloat(rounded_at(first + 2).xy);
  return Inputs(rounded_at(first), rounded_at(first + 1), terms.x, terms.y);
}

// A second pass of the inputs meets the same weights.
Weights load_right(uint column, uint group) {
  return load_weights(panels, column, group < panels.groups ? group : group - panels.groups);
}

// Either way the sum of the 16 products is exact, so the bits are the same.
#ifdef DOT

// OpSDot of two words of packed bytes. GLSL's own name for it is newer than the compilers that build this.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int dot_of_bytes(uint left, uint right, spirv_literal int packing);

float dot_of_pieces(uvec4 left, uvec4 right) {
  return float(dot_of_bytes(left.x, right.x, 0) + dot_of_bytes(left.y, right.y, 0) + dot_of_bytes(left.z, right.z, 0) +
               dot_of_bytes(left.w, right.w, 0));
}

#else

float dot_of_pieces(uvec4 left, uvec4 right) {
  float sum = 0;
  [[unroll]] for (uint word = 0; word < 4; ++word) sum += dot(signed_bytes(left[word]), signed_bytes(right[word]));
  return sum;
}

#endif

float add_products(float sum, Inputs left, Weights right) {
  const float low = dot_of_pieces(left.low, right.low);
  const float high = dot_of_pieces(left.high, right.high);
  precise float next = kCodes == kBits6 ? low * right.scales.x + high * right.scales.y : (low + high) * right.scales.x;
  next = fma(next, left.scale, sum);
  if (kScales == kTwoLevelWithMinimum) next = fma(-right.minimum, left.sum, next);
  return next;
}
