#version 450
// Gives one head of one row its norm and its rotary embedding. A key or a value then goes to its block, and a query
// back to where it was.
#include "common/workgroup.glsl"

layout(binding = 0) buffer Inputs { float inputs[]; };
layout(binding = 2) readonly buffer Constants { float constants[]; };

#include "common/reduce.glsl"
#include "common/norm.glsl"
#include "attention/step_table.glsl"
#include "attention/blocks.glsl"
#include "attention/rotary.glsl"

struct Part {
  uint heads;
  uint column;
  uint gain;  // in `constants`, like the frequencies
  float epsilon;
};
const uint kQuery = 0, kKey = 1, kValue = 2;

layout(push_constant) uniform Storing {
  uint first_entry;
  uint first_head;
  uint stride;
  uint head_size;
  uint turned_size;
  uint frequencies;
  uint long_frequencies;
  float amplitude;
  Part query;
  Part key;
  Part value;
};

shared float prepared[4 * kQuads];

void turn(uint entry) {
  const uint pairs = turned_size / 2;
  const uint chosen = is_long(entry) ? long_frequencies : frequencies;
  for (uint at = gl_LocalInvocationIndex; at < pairs; at += kLanes) {
    precise float angle = float(end_of(entry) - 1) * constants[chosen + at];
    const vec2 rotation = amplitude * cosine_and_sine(angle);
    const float first = prepared[at];
    const float second = prepared[pairs + at];
    prepared[at] = first * rotation.x - second * rotation.y;
    prepared[pairs + at] = second * rotation.x + first * rotation.y;
  }
}

void main() {
  const uint lane = gl_LocalInvocationIndex;
  const uint entry = first_entry + gl_WorkGroupID.x;
  uint head = gl_WorkGroupID.y;
  uint kind = kQuery;
  Part part = query;
  if (head >= query.heads + key.heads) {
    head -= query.heads + key.heads;
    kind = kValue;
    part = value;
  } else if (head >= query.heads) {
    head -= query.heads;
    kind = kKey;
    part = key;
  }

  const uint start = row_of(entry) * stride + part.column + head * head_size;
  float factor = 1;
  if (part.gain != kAbsent) factor = norm_terms(start, head_size, false, part.epsilon).factor;
  for (uint at = lane; at < 4 * kQuads; at += kLanes) {
    float element = 0;
    if (at < head_size) element = inputs[start + at];
    if (at < head_size && part.gain != kAbsent) element *= factor * constants[part.gain + at];
    prepared[at] = element;
  }
  barrier();
  if (kind != kValue) turn(entry);
  barrier();

  if (kind == kQuery) {
    for (uint at = lane; at < head_size; at += kLanes) inputs[start + at] = prepared[at] * query_factor_of(entry);
    return;
  }
  const uint position = end_of(entry) - 1;
  head += first_head;
  for (uint quad = lane; quad < kQuads; quad += kLanes) {
    store_quad(block_of(entry, position), kind == kKey ? key_at(head, position, quad) : value_at(head, position, quad),
               vec4(prepared[4 * quad], prepared[4 * quad + 1], prepared[4 * quad + 2], prepared[4 * quad + 3]));
  }
}
