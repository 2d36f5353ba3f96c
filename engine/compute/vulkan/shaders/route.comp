#version 450
// Picks the experts of one token; ties go to the lower id. The routes are three lists of 4 words:
//
//   by expert   its first slot, and the end of its slots        (from sort_by_expert.comp)
//   by slot     the token and the expert                        (from sort_by_expert.comp)
//   by choice   the expert, its weight, and its slot            (the slot from sort_by_expert.comp)
//
// A choice is a token's pick of one expert; a token's choices ascend by expert. A slot is a
// choice's index once all choices are sorted by expert.
#include "common.glsl"

layout(constant_id = 0) const uint USED = 2;
layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint experts;
  uint first_choice;
  uint stride;
  uint renormalizes;
} p;

layout(std430, binding = 1) readonly buffer Scores { float scores[]; };
layout(std430, binding = 2) writeonly buffer Routes { uvec4 routes[]; };

shared uint best[USED];

float share_of(uint row, uint expert) {
  precise float exponent = scores[row + expert] - scores[row + best[0]];
  return exponent > -80 ? exp(exponent) : 0;
}

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint row = gl_WorkGroupID.x * p.stride;
  // Scores that are not numbers have no ranks, and must still name experts that exist.
  for (uint rank = thread; rank < USED; rank += 64) best[rank] = rank;
  barrier();
  for (uint expert = thread; expert < p.experts; expert += 64) {
    const float own = scores[row + expert];
    uint rank = 0;
    for (uint other = 0; other < p.experts; ++other) {
      const float theirs = scores[row + other];
      if (theirs > own || (theirs == own && other < expert)) ++rank;
    }
    if (rank < USED) best[rank] = expert;
  }
  barrier();

  for (uint rank = thread; rank < USED; rank += 64) {
    precise float total = 0;
    for (uint i = 0; i < (p.renormalizes != 0 ? USED : p.experts); ++i) {
      total += share_of(row, p.renormalizes != 0 ? best[i] : i);
    }
    uint place = 0;
    for (uint i = 0; i < USED; ++i) {
      if (best[i] < best[rank] || (best[i] == best[rank] && i < rank)) ++place;
    }
    precise float weight = share_of(row, best[rank]) / total;
    routes[p.first_choice + gl_WorkGroupID.x * USED + place] =
        uvec4(best[rank], floatBitsToUint(checked(weight, p.operation)), 0, 0);
  }
}
