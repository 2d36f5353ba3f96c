#version 450
// Rounds keys (z = 0) and values (z = 1) into the cache; a thread has four elements of a head.
#include "common.glsl"
#include "arithmetic.glsl"
#include "cache.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_head;
  uint heads;
  uint capacity;
  uint stride;
  uint first_token;
  uint table;  // Where the page table starts, after the positions.
  uint last_position;
} p;

layout(std430, binding = 1) readonly buffer Positions { uint positions[]; };
layout(std430, binding = 2) readonly buffer NewKeys { float new_keys[]; };
layout(std430, binding = 3) readonly buffer NewValues { float new_values[]; };
layout(std430, binding = 4) writeonly buffer Keys { uint keys[]; };
layout(std430, binding = 5) writeonly buffer Values { uint values[]; };

uint token;
uint head;
uint place;

float element(uint i) {
  if (i >= HEAD_SIZE) return 0;
  const uint at = token * p.stride + (p.first_head + head) * HEAD_SIZE + i;
  return gl_WorkGroupID.z == 0 ? new_keys[at] : new_values[at];
}

void put(uint word, uint bits) {
  if (gl_WorkGroupID.z == 0) {
    keys[key_at(head, place, p.capacity) + word * TILE] = bits;
  } else {
    values[value_at(head, place, p.capacity) + word] = bits;
  }
}

// to_f16() of half.h. Drivers may round either way, and hide an overflow.
uint nearest_half(float x) {
  const uint magnitude = floatBitsToUint(x) & 0x7FFFFFFFu;
  if (magnitude >= floatBitsToUint(65520.0)) report_fault(p.operation);
  precise float shifted = abs(x) + 0.5;
  const uint bits = magnitude < (127 - 14) << 23
                        ? floatBitsToUint(shifted) & 0x7FFu
                        : magnitude - ((127 - 15) << 23) + 0xFFFu + (magnitude >> 13 & 1u) >> 13;
  return sign_of(x) >> 16 | bits & 0x7FFFu;
}

void main() {
  const uint quad = gl_GlobalInvocationID.x % QUADS;
  head = gl_GlobalInvocationID.x / QUADS;
  token = p.first_token + gl_WorkGroupID.y;
  const uint position = positions[token];
  if (head >= p.heads || position > p.last_position) return;
  place = place_of(position, positions[p.table + position / PAGE], p.capacity);
  vec4 x;
  [[unroll]] for (uint i = 0; i < 4; ++i) x[i] = element(4 * quad + i);
  if (PER_WORD == 1) {
    [[unroll]] for (uint i = 0; i < 4; ++i) put(4 * quad + i, floatBitsToUint(floored(x[i])));
  } else if (PER_WORD == 2) {
    put(2 * quad, nearest_half(x.x) | nearest_half(x.y) << 16);
    put(2 * quad + 1, nearest_half(x.z) | nearest_half(x.w) << 16);
  } else {
    float largest = 0;
    [[dont_unroll]] for (uint i = 0; i < 32; ++i) {
      largest = max(largest, abs(element(quad / 8 * 32 + i)));
    }
    // As a file's Q8_0 is encoded: halves round away from zero.
    const float scale = divided(largest, 127);
    precise vec4 scaled = x * (scale < smallest_quantized ? 0 : divided(1, scale));
    const uvec4 codes = uvec4(ivec4(scaled + sign(scaled) * 0.49999997)) & 255u;
    put(quad, codes.x | codes.y << 8 | codes.z << 16 | codes.w << 24);
    if (quad % 8 == 0) put(CODE_WORDS + quad / 8, floatBitsToUint(widened(nearest_half(scale)).x));
  }
}
