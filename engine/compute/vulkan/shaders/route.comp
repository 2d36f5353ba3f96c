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
#include "arithmetic.glsl"

layout(constant_id = 0) const uint USED = 2;
layout(constant_id = 1) const uint EXPERTS = 8;
layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_choice;
  uint stride;
  uint renormalizes;
} p;

layout(std430, binding = 1) readonly buffer Scores { float scores[]; };
layout(std430, binding = 2) writeonly buffer Routes { uvec4 routes[]; };

const uint PADDED = (EXPERTS + 15) / 16 * 16;

shared float weights[PADDED];
shared float peaks[64];
shared uint best[USED];

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint row = gl_WorkGroupID.x * p.stride;
  float largest = scores[row];
  for (uint expert = thread; expert < EXPERTS; expert += 64) largest = max(largest, scores[row + expert]);
  peaks[thread] = largest;
  // Scores that are not numbers have no ranks, and must still name experts that exist.
  for (uint rank = thread; rank < USED; rank += 64) best[rank] = rank;
  barrier();
  for (uint i = 0; i < min(64, EXPERTS); ++i) largest = max(largest, peaks[i]);
  for (uint expert = thread; expert < PADDED; expert += 64) {
    weights[expert] = expert < EXPERTS ? softmax_weight(scores[row + expert], largest, 1) : 0;
  }
  barrier();
  for (uint expert = thread; expert < EXPERTS; expert += 64) {
    const float own = weights[expert];
    uint rank = 0;
    [[dont_unroll]] for (uint first = 0; first < PADDED; first += 16) {
      [[unroll]] for (uint i = 0; i < 16; ++i) {
        const float theirs = weights[first + i];
        rank += uint(theirs > own) + uint(theirs == own) * uint(first + i < expert);
      }
    }
    if (rank < USED) best[rank] = expert;
  }
  barrier();

  for (uint rank = thread; rank < USED; rank += 64) {
    float lanes[16];
    [[unroll]] for (uint i = 0; i < 16; ++i) lanes[i] = 0;
    for (uint first = 0; first < PADDED; first += 16) {
      [[unroll]] for (uint i = 0; i < 16; ++i) lanes[i] += weights[first + i];
    }
    const float total = tree_sum(lanes);
    float kept = 0;
    uint place = 0;
    [[dont_unroll]] for (uint i = 0; i < USED; ++i) {
      kept += divided(weights[best[i]], total);
      if (best[i] < best[rank] || (best[i] == best[rank] && i < rank)) ++place;
    }
    const float weight = divided(divided(weights[best[rank]], total), p.renormalizes != 0 ? kept : 1);
    routes[p.first_choice + gl_WorkGroupID.x * USED + place] =
        uvec4(best[rank], floatBitsToUint(checked(weight, p.operation)), 0, 0);
  }
}
