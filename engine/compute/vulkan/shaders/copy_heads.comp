#version 450
// Copies some elements of each head of each token, from one layout to another; a thread has one.
#include "common.glsl"
#include "arithmetic.glsl"

struct Layout {
  uint first;
  uint head_stride;
  uint token_stride;
};

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint heads;
  uint size;
  uint floors;
  Layout from;
  Layout to;
} p;

layout(std430, binding = 1) readonly buffer In { float inputs[]; };
layout(std430, binding = 2) writeonly buffer Out { float outputs[]; };

uint place_in(Layout own) {
  const uint item = gl_GlobalInvocationID.x;
  return own.first + gl_WorkGroupID.y * own.token_stride + item / p.size * own.head_stride + item % p.size;
}

void main() {
  if (gl_GlobalInvocationID.x >= p.heads * p.size) return;
  const float x = inputs[place_in(p.from)];
  outputs[place_in(p.to)] = p.floors != 0 ? floored(x) : x;
}
