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
layout(constant_id = 2) const uint GROUPS = 1;
layout(constant_id = 3) const uint SCORING = 0;  // As in feed_forward.h.
layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_choice;
  uint stride;
  uint renormalizes;
  uint used_groups;
  float logit_scale;
  float epsilon;
  float weight_scale;
  uint has_biases;  // 2 if they count in the weights too.
  uint has_scales;
  uint has_assigned;
} p;

layout(std430, binding = 1) readonly buffer Scores { float scores[]; };
layout(std430, binding = 2) writeonly buffer Routes { uvec4 routes[]; };
layout(std430, binding = 3) readonly buffer Biases { float biases[]; };
layout(std430, binding = 4) readonly buffer Scales { float scales[]; };
layout(std430, binding = 5) readonly buffer Assigned { float assigned[]; };

const uint PADDED = (EXPERTS + 15) / 16 * 16;
const uint GROUP_SIZE = EXPERTS / GROUPS;
const uint SOFTMAX = 0, SIGMOID = 1;
const float LOWEST = -3e38;

shared float keys[PADDED];  // What the experts are ranked by.
shared float peaks[64];
shared float group_scores[GROUPS];
shared uint best[USED];

float largest;

// Before it is divided by the total.
float weight_of(uint expert) {
  const float score = scores[gl_WorkGroupID.x * p.stride + expert];
  if (SCORING == SOFTMAX) return softmax_weight(score, largest, p.logit_scale);
  return floored(SCORING == SIGMOID ? sigmoid_gate(score, 1) : root(softplus(score)));
}

float times_assigned(uint expert) { return p.has_assigned != 0 ? assigned[gl_WorkGroupID.x * p.stride + expert] : 1; }

float total_of_keys() {
  float lanes[16];
  [[unroll]] for (uint i = 0; i < 16; ++i) lanes[i] = 0;
  for (uint first = 0; first < PADDED; first += 16) {
    [[unroll]] for (uint i = 0; i < 16; ++i) lanes[i] += keys[first + i];
  }
  return tree_sum(lanes);
}

void rule_out_worst_groups() {
  for (uint group = gl_LocalInvocationID.x; group < GROUPS; group += 64) {
    vec2 two = vec2(LOWEST);
    for (uint i = 0; i < GROUP_SIZE; ++i) {
      const float key = keys[group * GROUP_SIZE + i];
      two = vec2(max(two.x, key), max(two.y, min(two.x, key)));
    }
    group_scores[group] = SCORING == SIGMOID && GROUP_SIZE > 1 ? two.x + two.y : two.x;
  }
  barrier();
  for (uint expert = gl_LocalInvocationID.x; expert < EXPERTS; expert += 64) {
    const uint group = expert / GROUP_SIZE;
    const float own = group_scores[group];
    uint rank = 0;
    for (uint i = 0; i < GROUPS; ++i) rank += uint(group_scores[i] > own || (group_scores[i] == own && i < group));
    if (rank >= p.used_groups) keys[expert] = LOWEST;
  }
  barrier();
}

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint row = gl_WorkGroupID.x * p.stride;
  largest = scores[row];
  for (uint expert = thread; expert < EXPERTS; expert += 64) largest = max(largest, scores[row + expert]);
  peaks[thread] = largest;
  // Scores that are not numbers have no ranks, and must still name experts that exist.
  for (uint rank = thread; rank < USED; rank += 64) best[rank] = rank;
  barrier();
  for (uint i = 0; i < min(64, EXPERTS); ++i) largest = max(largest, peaks[i]);
  for (uint expert = thread; expert < PADDED; expert += 64) keys[expert] = expert < EXPERTS ? weight_of(expert) : 0;
  barrier();
  const float total = SCORING != SOFTMAX ? 1 : total_of_keys();
  barrier();
  for (uint expert = thread; expert < PADDED; expert += 64) {
    if (expert >= EXPERTS) {
      keys[expert] = LOWEST;
    } else if (p.has_assigned != 0) {
      keys[expert] = times_assigned(expert);
    } else if (p.has_biases != 0) {
      keys[expert] = checked(divided(keys[expert], total) + floored(biases[expert]), p.operation);
    }
  }
  barrier();
  if (GROUPS > 1) rule_out_worst_groups();
  for (uint expert = thread; expert < EXPERTS; expert += 64) {
    const float own = keys[expert];
    uint rank = 0;
    [[dont_unroll]] for (uint first = 0; first < PADDED; first += 16) {
      [[unroll]] for (uint i = 0; i < 16; ++i) {
        const float theirs = keys[first + i];
        rank += uint(theirs > own) + uint(theirs == own) * uint(first + i < expert);
      }
    }
    if (rank < USED) best[rank] = expert;
  }
  barrier();

  for (uint rank = thread; rank < USED; rank += 64) {
    float kept = 0;
    float weight = 0;
    uint place = 0;
    [[dont_unroll]] for (uint i = 0; i < USED; ++i) {
      float each = divided(weight_of(best[i]) * times_assigned(best[i]), total);
      if (p.has_biases == 2) each += floored(biases[best[i]]);
      kept += each;
      if (i == rank) weight = each;
      if (best[i] < best[rank] || (best[i] == best[rank] && i < rank)) ++place;
    }
    weight = divided(weight, p.renormalizes != 0 ? kept + p.epsilon : 1) * p.weight_scale;
    if (p.has_scales != 0) weight *= scales[best[rank]];
    routes[p.first_choice + gl_WorkGroupID.x * USED + place] =
        uvec4(best[rank], floatBitsToUint(checked(weight, p.operation)), 0, 0);
  }
}
