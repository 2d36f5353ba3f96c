#version 450
// The ranks of a BlockScores of device.h; a thread has one block of one token.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_token;
  uint block;
  uint most_blocks;
  uint rank_stride;
  uint entry_slots;
  uint entry_pages;
  uint heads;
  uint size;
  uint key_stride;
  uint query_stride;
  uint weight_stride;  // 0 if there are none.
} p;

layout(std430, binding = 1) readonly buffer List { uint list[]; };
layout(std430, binding = 2) readonly buffer Keys { vec4 keys[]; };
layout(std430, binding = 3) readonly buffer Queries { float queries[]; };
layout(std430, binding = 4) readonly buffer Weights { float weights[]; };
layout(std430, binding = 5) writeonly buffer Out { uint ranks[]; };

#include "entries.glsl"

vec4 query_quad(uint first, uint quad) {
  vec4 q;
  [[unroll]] for (uint i = 0; i < 4; ++i) q[i] = 4 * quad + i < p.size ? queries[first + 4 * quad + i] : 0;
  return floored(q);
}

void main() {
  const uint entry = gl_GlobalInvocationID.x, token = p.first_token + gl_WorkGroupID.y;
  if (entry >= min((list[2 * token] + 1) / p.block, p.most_blocks)) return;
  const uint key = entry_place(0, token, entry) * (p.key_stride / 4);
  float score = 0;
  [[dont_unroll]] for (uint head = 0; head < p.heads; ++head) {
    float product = 0;
    [[dont_unroll]] for (uint quad = 0; 4 * quad < p.size; ++quad) {
      product = fold(query_quad(token * p.query_stride + head * p.size, quad), keys[key + quad], product);
    }
    const float weight = p.weight_stride != 0 ? floored(weights[token * p.weight_stride + head]) : 1;
    score = fused(product < smallest_operand ? 0 : product, weight, score);
  }
  ranks[gl_WorkGroupID.y * p.rank_stride + entry] = rank_of(checked(score, p.operation));
}
