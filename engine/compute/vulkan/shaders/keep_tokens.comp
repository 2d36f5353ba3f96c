#version 450
// Moves rows up in place. A thread has one column, and goes in order, so none is overwritten early.
#include "common.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint count;
  uint stride;
  uint last_row;
} p;

layout(std430, binding = 1) readonly buffer Tokens { uint tokens[]; };
layout(std430, binding = 2) buffer Values { uint values[]; };

void main() {
  const uint column = gl_GlobalInvocationID.x;
  if (column >= p.stride) return;
  for (uint i = 0; i < p.count; ++i) {
    values[i * p.stride + column] = values[min(tokens[i], p.last_row) * p.stride + column];
  }
}
