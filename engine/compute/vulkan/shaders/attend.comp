#version 450
// Attention for one head of one token, in one pass with a running maximum. Tiles are cut at
// absolute positions, and each sum goes in order, so a batch cannot change a bit.
#include "common.glsl"
#include "cache.glsl"

layout(local_size_x = 64) in;  // TILE
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_head;
  uint per_kv_head;
  uint first_kv_head;
  uint capacity;
  uint window;
  uint stride;
  float score_scale;
} p;

layout(std430, binding = 1) readonly buffer Positions { uint positions[]; };
layout(std430, binding = 2) readonly buffer Queries { float queries[]; };
layout(std430, binding = 3) writeonly buffer Out { float outputs[]; };
layout(std430, binding = 4) readonly buffer Keys { uint keys[]; };
layout(std430, binding = 5) readonly buffer Values { uint values[]; };

// For the values, the threads are CREWS of QUADS; position i belongs to crew i mod CREWS.
const uint CREWS = QUADS < TILE ? TILE / QUADS : 1;
const uint OWN_QUADS = (QUADS + TILE - 1) / TILE;
const float LOWEST = -3e38;

shared vec4 query[QUADS];
shared float scores[TILE];
shared float weights[TILE];
shared vec4 crew_sums[CREWS * QUADS];
shared float crew_totals[CREWS];

#define READ_QUAD(cache, at, step, quad)                                                         \
  (PER_WORD == 1 ? uintBitsToFloat(uvec4(cache[at + 4 * quad * step],                            \
                                         cache[at + (4 * quad + 1) * step],                      \
                                         cache[at + (4 * quad + 2) * step],                      \
                                         cache[at + (4 * quad + 3) * step]))                     \
   : PER_WORD == 2 ? vec4(unpackHalf2x16(cache[at + 2 * quad * step]),                           \
                          unpackHalf2x16(cache[at + (2 * quad + 1) * step]))                     \
                   : (bytes_of(cache[at + quad * step]) - 128) *                                 \
                         uintBitsToFloat(cache[at + (CODE_WORDS + quad / 8) * step]))

float weight_of(float score, float largest) {
  precise float exponent = (score - largest) * p.score_scale;
  return exponent > -80 ? exp(exponent) : 0;
}

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint head = p.first_head + gl_WorkGroupID.x;
  const uint kv_head = head / p.per_kv_head - p.first_kv_head;
  const uint row = gl_WorkGroupID.y * p.stride + head * HEAD_SIZE;
  const uint end = min(positions[gl_WorkGroupID.y], p.capacity - 1) + 1;
  const uint begin = p.window != 0 && end > p.window ? end - p.window : 0;
  const uint crew = thread / QUADS;
  for (uint quad = thread; quad < QUADS; quad += TILE) {
    vec4 q;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      q[i] = 4 * quad + i < HEAD_SIZE ? queries[row + 4 * quad + i] : 0;
    }
    query[quad] = q;
  }
  barrier();

  float largest = LOWEST;
  precise float total = 0;
  precise vec4 sums[OWN_QUADS];
  [[unroll]] for (uint i = 0; i < OWN_QUADS; ++i) sums[i] = vec4(0);
  [[dont_unroll]] for (uint tile = begin / TILE * TILE; tile < end; tile += TILE) {
    const uint first = max(begin, tile) - tile;
    const uint last = min(end - tile, TILE);
    const bool sees = thread >= first && thread < last;
    const uint key = key_at(kv_head, tile + thread, p.capacity);
    float score = 0;
    [[dont_unroll]] for (uint quad = 0; quad < (sees ? QUADS : 0); ++quad) {
      score = fold(query[quad], READ_QUAD(keys, key, TILE, quad), score);
    }
    scores[thread] = checked(score, p.operation);
    barrier();

    const float earlier = largest;
    for (uint i = first; i < last; ++i) largest = max(largest, scores[i]);
    weights[thread] = weight_of(score, largest);
    const float fading = earlier == LOWEST ? 0 : weight_of(earlier, largest);
    total *= fading;
    [[unroll]] for (uint i = 0; i < OWN_QUADS; ++i) sums[i] *= fading;
    barrier();

    [[dont_unroll]] for (uint i = crew < CREWS ? crew : TILE; i < last; i += CREWS) {
      if (i < first) continue;
      const float weight = weights[i];
      const uint value = value_at(kv_head, tile + i, p.capacity);
      total += weight;
      [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) {
        const uint quad = min(thread % QUADS + k * TILE, QUADS - 1);
        sums[k] = fma(vec4(weight), READ_QUAD(values, value, 1, quad), sums[k]);
      }
    }
  }

  [[unroll]] for (uint k = 0; k < OWN_QUADS; ++k) {
    if (thread + k * TILE < CREWS * QUADS) crew_sums[thread + k * TILE] = sums[k];
  }
  if (crew < CREWS && thread % QUADS == 0) crew_totals[crew] = total;
  barrier();
  [[dont_unroll]] for (uint quad = thread; quad < QUADS; quad += TILE) {
    precise vec4 sum = vec4(0);
    precise float all = 0;
    for (uint i = 0; i < CREWS; ++i) {
      sum += crew_sums[i * QUADS + quad];
      all += crew_totals[i];
    }
    sum /= all;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (4 * quad + i < HEAD_SIZE) outputs[row + 4 * quad + i] = checked(sum[i], p.operation);
    }
  }
}
