#version 450
// Device::match_streams; a workgroup has one stream of one token.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 16) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint width;
  uint in_stride;
  uint out_stride;
} p;

layout(std430, binding = 1) readonly buffer Keys { float keys[]; };
layout(std430, binding = 2) readonly buffer Queries { float queries[]; };
layout(std430, binding = 3) writeonly buffer Out { float gates[]; };

shared float lanes[16];

void main() {
  const uint first = gl_WorkGroupID.y * p.in_stride + gl_WorkGroupID.x * p.width;
  float sum = 0;
  for (uint i = gl_LocalInvocationID.x; i < p.width; i += 16) sum += floored(keys[first + i]) * floored(queries[first + i]);
  lanes[gl_LocalInvocationID.x] = sum;
  barrier();
  if (gl_LocalInvocationID.x != 0) return;
  const float match = divided(checked(tree_sum(lanes), p.operation), root(float(p.width)));
  gates[gl_WorkGroupID.y * p.out_stride + gl_WorkGroupID.x] = sigmoid_gate(sign(match) * root(max(abs(match), least_match)), 1);
}
