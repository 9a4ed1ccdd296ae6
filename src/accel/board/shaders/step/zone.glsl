// One zone of one row of finished logits.
#include "common/reduce.glsl"
#include "step/shortlist.glsl"

layout(binding = 0) buffer Logits { float logits[]; };
layout(binding = 1) readonly buffer Requests { uint requests[]; };
layout(binding = 2) buffer Summaries { vec4 summaries[]; };  // [rows][2 zones][chunks]

layout(push_constant) uniform Zoning {
  uint vocabulary;
  uint stride;
  uint chunks;
};

#define ROW gl_WorkGroupID.y
#define ZONE gl_WorkGroupID.z
#define SPLIT requests[ROW * kRequestWords + kSplit]

uint most_listed() { return requests[ROW * kRequestWords + kLength]; }
uint first_token() { return ZONE == 0 ? 0 : SPLIT; }
uint end_token() { return ZONE == 0 ? SPLIT : vocabulary; }
uint first_chunk() { return first_token() / kChunkTokens; }
uint end_chunk() { return first_token() < end_token() ? (end_token() - 1) / kChunkTokens + 1 : 0; }
uint summary_at(uint chunk) { return (ROW * 2 + ZONE) * chunks + chunk; }

// Every invocation must call it.
vec4 summarise(uint chunk) {
  const uvec4 tokens = own_tokens(chunk);
  vec4 values = vec4(kLowest);
  [[unroll]] for (uint own = 0; own < 4; ++own) {
    if (tokens[own] >= first_token() && tokens[own] < end_token()) values[own] = logits[ROW * stride + tokens[own]];
  }
  return summary_of(values, tokens);
}
