#version 450
// logits = cap * tanh(logits / cap); a thread has one.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint vocabulary;
  uint stride;
  float cap;
} p;

layout(std430, binding = 1) buffer Logits { float logits[]; };

void main() {
  if (gl_GlobalInvocationID.x >= p.vocabulary) return;
  const uint at = gl_WorkGroupID.y * p.stride + gl_GlobalInvocationID.x;
  logits[at] = soft_capped(logits[at], p.cap);
}
