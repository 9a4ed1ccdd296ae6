// What the shaders of the output head share. ResidentHead has the same layouts.

// A row of `lists` starts with two terms of its state. Then each zone has its count of tokens, how many of those could
// win, the log of the sum of exp(logit) over the others, and each token with its logit.
const uint kCommonTerm = 0;
const uint kReach = 1;
const uint kLongestShortlist = 32;
const uint kZoneFloats = 3 + 2 * kLongestShortlist;
const uint kListStride = 192;
uint zone_start(uint row, uint zone) { return row * kListStride + 2 + zone * kZoneFloats; }

// The vocabulary is summed up in chunks, of which an invocation has each 64th token.
const uint kChunkTokens = 4 * kLanes;
uvec4 own_tokens(uint chunk) { return chunk * kChunkTokens + gl_LocalInvocationIndex + uvec4(0, 1, 2, 3) * kLanes; }

// A chunk's highest logit, the first token that has it, and the sum of exp(logit - highest).
vec4 summary_of(vec4 logits, uvec4 tokens) {
  const float highest = max_of_all(max(max(logits.x, logits.y), max(logits.z, logits.w)));
  const vec4 earliness = mix(vec4(kLowest), -vec4(tokens), equal(logits, vec4(highest)));
  const float token = -max_of_all(max(max(earliness.x, earliness.y), max(earliness.z, earliness.w)));
  return vec4(highest, token, sum_of_all(dot(exp_below(logits, vec4(highest)), vec4(1))), 0);
}

// The fields of a row's request, in a table. Its masked ranges and its adjustments come after all the requests.
const uint kLength = 0, kSplit = 1, kSteepness = 2, kMasks = 3, kMaskCount = 4, kAdjustments = 5, kAdjustmentCount = 6;
const uint kRequestWords = 7;
