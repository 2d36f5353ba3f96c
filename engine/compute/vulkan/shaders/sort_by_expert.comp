#version 450
// Gives every choice a slot, by expert and then by token; see route.comp. Thread i handles choice i
// and expert i.
#include "common.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint experts;
  uint first_choice;
  uint choices;
  uint used;
} p;

layout(std430, binding = 1) buffer Routes { uint routes[]; };

uint expert_of(uint choice) { return routes[4 * (p.first_choice + choice)]; }

void main() {
  const uint own = gl_GlobalInvocationID.x;
  const uint chosen = expert_of(min(own, p.choices - 1));
  uint slot = 0;
  uvec2 slots = uvec2(0);
  for (uint other = 0; other < p.choices; ++other) {
    const uint theirs = expert_of(other);
    if (theirs < chosen || (theirs == chosen && other < own)) ++slot;
    slots += uvec2(theirs < own, theirs <= own);
  }
  if (own < p.experts) {
    routes[4 * own] = slots.x;
    routes[4 * own + 1] = slots.y;
  }
  if (own < p.choices) {
    routes[4 * (p.experts + slot)] = own / p.used;
    routes[4 * (p.experts + slot) + 1] = chosen;
    routes[4 * (p.first_choice + own) + 2] = slot;
  }
}
