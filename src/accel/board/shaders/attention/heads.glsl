// The operands of attention's two products, queries x keys and weights x values, with a head for each z.

layout(binding = 0) readonly buffer Lefts { float lefts[]; };
layout(binding = 1) readonly buffer Rights { uint rights[]; };  // floats, or pairs of halves
layout(binding = 2) writeonly buffer Outputs { float outputs[]; };

// Strides are in elements.
layout(push_constant) uniform Heads {
  uint rows;
  uint columns;
  uint groups;
  uint depth;
  uint left_stride;
  uint left_head_stride;
  uint first_right;
  uint right_head_stride;
  uint right_column_stride;
  uint right_depth_stride;
  uint right_in_halves;
  uint output_stride;
  uint output_head_stride;
  float scale;
};

#define Right vec4

vec4 widen(Right values) { return values; }

#ifdef TEXELS
layout(binding = 4) uniform textureBuffer left_texels;
layout(binding = 5) uniform textureBuffer right_texels;
float left_at(uint at) { return texelFetch(left_texels, int(at)).x; }
float right_at(uint at) { return texelFetch(right_texels, int(at)).x; }
#else
float left_at(uint at) { return lefts[at]; }
float right_at(uint at) {
  const uint word = rights[at >> right_in_halves];
  return right_in_halves != 0 ? unpackHalf2x16(word >> (at % 2 * 16)).x : uintBitsToFloat(word);
}
#endif

// Past the depth, both sides read their last element and drop it, so whatever lies beyond never enters a sum.
uvec4 steps_of(uint quad) { return min(4 * quad + uvec4(0, 1, 2, 3), depth - 1); }
vec4 within_depth(vec4 values, uint quad) {
  return mix(vec4(0), values, lessThan(4 * quad + uvec4(0, 1, 2, 3), uvec4(depth)));
}

vec4 load_left(uint row, uint quad) {
  const uvec4 at = row * left_stride + gl_WorkGroupID.z * left_head_stride + steps_of(quad);
  return within_depth(vec4(left_at(at.x), left_at(at.y), left_at(at.z), left_at(at.w)), quad);
}

Right load_right(uint column, uint quad) {
  const uvec4 at = first_right + gl_WorkGroupID.z * right_head_stride + column * right_column_stride +
                   steps_of(quad) * right_depth_stride;
  return within_depth(vec4(right_at(at.x), right_at(at.y), right_at(at.z), right_at(at.w)), quad);
}

void store(uint row, uint column, float sum) {
  precise float value = sum * scale;
  outputs[row * output_stride + gl_WorkGroupID.z * output_head_stride + column] = value;
}
