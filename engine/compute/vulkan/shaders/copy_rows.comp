#version 450
// Device::copy_rows; a thread has one column of one row.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint stride;
  uint last_in_row;
  uint last_out_row;
} p;

layout(std430, binding = 1) readonly buffer Copies { uvec2 copies[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) writeonly buffer Out { float outputs[]; };

void main() {
  const uint column = gl_GlobalInvocationID.x;
  if (column >= p.stride) return;
  const uvec2 rows = min(copies[gl_WorkGroupID.y], uvec2(p.last_in_row, p.last_out_row));
  outputs[rows.y * p.stride + column] = floored(inputs[rows.x * p.stride + column]);
}
