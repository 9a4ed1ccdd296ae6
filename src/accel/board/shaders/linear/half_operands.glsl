// The operands of a layer with fp16 weights and fp32 inputs.
#include "common/halves.glsl"

layout(binding = 0) readonly buffer Inputs { vec4 inputs[]; };  // [rows][quads]

#ifdef TEXELS
layout(binding = 4) uniform textureBuffer left_texels;
layout(binding = 5) uniform textureBuffer right_texels;
#define Right vec4
vec4 widen(Right values) { return values; }
vec4 load_left(uint row, uint quad) { return texelFetch(left_texels, int(row * 8 * groups + quad)); }
Right load_right(uint column, uint quad) { return texelFetch(right_texels, int(halves_at(panels, column, quad))); }
#else
#define Right uvec2
vec4 widen(Right halves) { return widen_halves(halves); }
vec4 load_left(uint row, uint quad) { return inputs[row * 8 * groups + quad]; }
Right load_right(uint column, uint quad) { return weight_pairs[halves_at(panels, column, quad)]; }
#endif
