// In a block, each layer and KV head has K as [quads][32 tokens], and then V as [32 tokens][quads]. So neighbouring
// invocations read neighbouring memory, both when each has a key and when each has a quad of the output.
#include "common/halves.glsl"

layout(constant_id = 0) const uint kQuads = 16;  // of a head, as it is stored
layout(constant_id = 1) const bool kInHalves = false;

const uint kBlockTokens = 32;

#ifdef ADDRESSES
layout(buffer_reference, buffer_reference_align = 16) buffer FloatBlock { vec4 quads[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer HalfBlock { uvec2 quads[]; };
#define FLOATS(block) FloatBlock(block).quads
#define HALVES(block) HalfBlock(block).quads
#else
// The one block that this dispatch reaches.
layout(binding = 3) buffer FloatBlock { vec4 float_quads[]; };
layout(binding = 3) buffer HalfBlock { uvec2 half_quads[]; };
#define FLOATS(block) float_quads
#define HALVES(block) half_quads
#endif

// `head` counts the KV heads of the layers before this one too.
uint key_at(uint head, uint position, uint quad) {
  return (2 * head * kQuads + quad) * kBlockTokens + position % kBlockTokens;
}
uint value_at(uint head, uint position, uint quad) {
  return ((2 * head + 1) * kBlockTokens + position % kBlockTokens) * kQuads + quad;
}

vec4 load_quad(uvec2 block, uint at) {
  if (kInHalves) return widen_halves(HALVES(block)[at]);
  return FLOATS(block)[at];
}

void store_quad(uvec2 block, uint at, vec4 values) {
  if (kInHalves) {
    HALVES(block)[at] = uvec2(narrow_to_halves(values.xy), narrow_to_halves(values.zw));
  } else {
    FLOATS(block)[at] = values;
  }
}
