#version 450
// Rounds keys (z = 0) and values (z = 1) into the cache; a thread has four elements of a head.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_kv_head;
  uint kv_heads;
  uint capacity;
  uint last_position;
  uint stride;
} p;

#include "cache.glsl"

layout(std430, binding = 3) readonly buffer NewKeys { float new_keys[]; };
layout(std430, binding = 4) readonly buffer NewValues { float new_values[]; };

uint head;
uint place;

float new_element(bool is_value, uint i) {
  const uint at = gl_WorkGroupID.y * p.stride + (p.first_kv_head + head) * HEAD_SIZE + i;
  return is_value ? new_values[at] : new_keys[at];
}

void put_word(bool is_value, uint word, uint bits) {
  cache[is_value ? value_at(head, place) + word : key_at(head, place) + word * TILE] = bits;
}

#include "cache_rounding.glsl"

void main() {
  head = gl_GlobalInvocationID.x / QUADS;
  if (head >= p.kv_heads) return;
  place = place_of(gl_WorkGroupID.y, position_of(gl_WorkGroupID.y));
  store_quad(gl_WorkGroupID.z != 0, gl_GlobalInvocationID.x % QUADS);
}
