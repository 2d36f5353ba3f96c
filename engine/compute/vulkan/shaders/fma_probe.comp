#version 450
// Replaces the fourth float of each group by the fma of the other three.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(std430, binding = 1) buffer Cases { vec4 cases[]; };

void main() {
  const vec4 own = cases[gl_GlobalInvocationID.x];
  cases[gl_GlobalInvocationID.x].w = fused(own.x, own.y, own.z);
}
