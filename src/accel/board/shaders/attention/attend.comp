#version 450
// Attention of a tile of up to four queries that share a KV head, to one segment of its keys, read in their blocks.
// Each component of a vec4 belongs to one query.
//
// Keys come in rounds of 64, counted from position 0, and pairs of rounds are dealt out to 16 segments in turn. So the
// order of a query's sums depends only on positions. A key that it does not see adds an exact zero.
#include "common/workgroup.glsl"
#include "common/reduce.glsl"
#include "attention/step_table.glsl"
#include "attention/blocks.glsl"

layout(binding = 0) readonly buffer Inputs { float inputs[]; };
// [entries][heads][segments]: the weighted values, and then a quad with the highest score and the sum of the weights.
layout(binding = 2) buffer Partials { vec4 partial_quads[]; };
// From `first_score`, for a watcher: [heads][entries][keys].
layout(binding = 2) buffer Scores { float kept_scores[]; };

layout(push_constant) uniform Attending {
  uint first_tile;  // a word of the table. A tile is its first query and its count, where entries have `group` each
  uint first_head;
  uint first_segment;
  uint first_key;  // with the next: the keys that this dispatch reaches
  uint end_key;
  uint resumes;  // it goes on from the partial results of an earlier dispatch
  uint stride;
  uint query_column;
  uint head_size;
  uint heads;
  uint group;
  uint segments;
  uint window;
  float scale;
  uint first_score;
  uint entries;
};

const uint kStripKeys = 2 * kLanes;
const uint kMostSegments = 16;
// For the values, an invocation takes some quads of the head, and its slice of each round's keys.
const uint kKeySlices = kQuads < kLanes ? kLanes / kQuads : 1;
const uint kOwnQuads = (kQuads + kLanes - 1) / kLanes;
// So that an invocation does not wait for each read in turn.
const uint kReadsAbreast = 4;

shared mat4 queries[kQuads];  // [quad][element][query]
shared vec4 weights[kLanes];
shared mat4 slice_outputs[kLanes];

vec4 score_key(uvec2 block, uint head, uint key) {
  precise vec4 sums = vec4(0);
  for (uint first = 0; first < kQuads; first += kReadsAbreast) {
    [[unroll]] for (uint quad = 0; quad < kReadsAbreast; ++quad) {
      const vec4 elements = load_quad(block, key_at(head, key, first + quad));
      [[unroll]] for (uint element = 0; element < 4; ++element) {
        sums = fma(queries[first + quad][element], vec4(elements[element]), sums);
      }
    }
  }
  sums *= scale;
  return sums;
}

void main() {
  const uint lane = gl_LocalInvocationIndex;
  const uint kv_head = first_head + gl_WorkGroupID.y;
  const uint segment = first_segment + gl_WorkGroupID.z;
  const uint tile = first_tile + 2 * gl_WorkGroupID.x;
  const uint count = table[tile + 1];
  // A tile of fewer than four repeats its last query.
  const uvec4 numbers = table[tile] + min(uvec4(0, 1, 2, 3), count - 1);
  const uvec4 entry = numbers / group;
  const uvec4 head = gl_WorkGroupID.y * group + numbers % group;
  const uvec4 partial = ((entry * heads + head) * segments + segment) * (kQuads + 1);

  const uvec4 own_ends = uvec4(end_of(entry.x), end_of(entry.y), end_of(entry.z), end_of(entry.w));
  const uvec4 starts = max(window == 0 ? uvec4(0) : own_ends - min(own_ends, window), first_key);
  const uvec4 ends = min(own_ends, end_key);
  // Whatever lies in a slot outside these two is never read.
  const uint start = starts.x;
  const uint end = ends.w;

  const uvec4 row = uvec4(row_of(entry.x), row_of(entry.y), row_of(entry.z), row_of(entry.w));
  const uvec4 sources = row * stride + query_column + head * head_size;
  for (uint at = lane; at < 4 * kQuads; at += kLanes) {
    const uvec4 from = sources + min(at, head_size - 1);
    const vec4 elements = vec4(inputs[from.x], inputs[from.y], inputs[from.z], inputs[from.w]);
    queries[at / 4][at % 4] = at < head_size ? elements : vec4(0);
  }

  const uint slice = lane / kQuads;
  const uint first_quad = lane % kQuads;
  vec4 highest = vec4(kLowest);
  precise vec4 totals = vec4(0);
  precise mat4 outputs[kOwnQuads];  // [query][element]
  [[unroll]] for (uint own = 0; own < kOwnQuads; ++own) outputs[own] = mat4(0);
  [[unroll]] for (uint query = 0; query < 4; ++query) {
    if (resumes == 0) continue;
    const vec4 statistics = partial_quads[partial[query] + kQuads];
    highest[query] = statistics.x;
    if (lane == 0) totals[query] = statistics.y;
    [[unroll]] for (uint own = 0; own < kOwnQuads; ++own) {
      if (slice == 0) outputs[own][query] = partial_quads[partial[query] + min(first_quad + own * kLanes, kQuads - 1)];
    }
  }
  barrier();

  for (uint strip = segment * kStripKeys; strip < end; strip += kMostSegments * kStripKeys) {
    for (uint first = strip; first < strip + kStripKeys; first += kLanes) {
      const uint from = max(first, start);
      const uint to = min(first + kLanes, end);
      if (from >= to) continue;
      const uvec2 first_block = block_of(entry.x, from);
      const uvec2 last_block = block_of(entry.x, to - 1);

      const uint key = clamp(first + lane, from, to - 1);
      const uvec4 own_key = uvec4(first + lane);
      const bvec4 seen = bvec4(uvec4(greaterThanEqual(own_key, starts)) & uvec4(lessThan(own_key, ends)));
      const vec4 scores =
          mix(vec4(kLowest), score_key(key - first < kBlockTokens ? first_block : last_block, kv_head, key), seen);
      for (uint query = 0; first_score != kAbsent && query < count; ++query) {
        const uint kept = first_score + (head[query] * entries + entry[query]) * own_ends.x + key;
        if (seen[query]) kept_scores[kept] = scores[query];
      }

      const vec4 higher = max(highest, max_of_all(scores));
      const vec4 decay = exp_below(highest, higher);
      highest = higher;
      weights[lane] = exp_below(scores, highest);
      totals = totals * decay + weights[lane];
      barrier();

      [[unroll]] for (uint own = 0; own < kOwnQuads; ++own) {
        [[unroll]] for (uint query = 0; query < 4; ++query) outputs[own][query] *= decay[query];
        const uint quad = min(first_quad + own * kLanes, kQuads - 1);
        for (uint next = first + slice; slice < kKeySlices && next < to; next += kReadsAbreast * kKeySlices) {
          [[unroll]] for (uint ahead = 0; ahead < kReadsAbreast; ++ahead) {
            const uint wanted = next + ahead * kKeySlices;
            const uint read = clamp(wanted, from, to - 1);
            const uvec2 block = read - first < kBlockTokens ? first_block : last_block;
            const vec4 value = load_quad(block, value_at(kv_head, read, quad));
            const vec4 weight = mix(vec4(0), weights[read - first], bvec4(read == wanted));
            [[unroll]] for (uint query = 0; query < 4; ++query) {
              outputs[own][query] = fma(vec4(weight[query]), value, outputs[own][query]);
            }
          }
        }
      }
    }
  }

  const vec4 total = sum_of_all(totals);
  if (lane < count) partial_quads[partial[lane] + kQuads] = vec4(highest[lane], total[lane], 0, 0);
  slice_outputs[lane] = outputs[0];
  barrier();
  if (slice != 0) return;
  for (uint other = 1; other < kKeySlices; ++other) outputs[0] += slice_outputs[other * kQuads + lane];
  [[unroll]] for (uint own = 0; own < kOwnQuads; ++own) {
    const uint quad = first_quad + own * kLanes;
    [[unroll]] for (uint query = 0; query < 4; ++query) {
      if (query < count && quad < kQuads) partial_quads[partial[query] + quad] = outputs[own][query];
    }
  }
}
