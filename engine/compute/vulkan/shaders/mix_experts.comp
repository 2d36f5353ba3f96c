#version 450
// Adds what a token's experts gave, in the order of their ids; a thread has one column.
#include "common.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_choice;
  uint used;
  uint first_column;
  uint columns;
  uint in_stride;
  uint out_stride;
  uint adds;
} p;

layout(std430, binding = 1) readonly buffer Routes { uvec4 routes[]; };  // See route.comp.
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };

void main() {
  const uint column = gl_GlobalInvocationID.x;
  if (column >= p.columns) return;
  const uint at = gl_WorkGroupID.y * p.out_stride + p.first_column + column;
  precise float sum = p.adds != 0 ? outputs[at] : 0;
  for (uint i = 0; i < p.used; ++i) {
    const uvec4 choice = routes[p.first_choice + gl_WorkGroupID.y * p.used + i];
    sum += uintBitsToFloat(choice.y) * inputs[choice.z * p.in_stride + column];
  }
  outputs[at] = checked(sum, p.operation);
}
