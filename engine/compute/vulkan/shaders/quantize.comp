#version 450
// Rounds rows of floats to 8-bit blocks.
#include "common.glsl"
#include "arithmetic.glsl"
#include "input_run.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint runs;
  uint is_wide;
  uint first_token;
  uint in_stride;
  uint out_stride;
  uint is_normed;
  float epsilon;
  uint rows;
} p;

layout(std430, binding = 1) readonly buffer In { uvec4 inputs[]; };
layout(std430, binding = 2) writeonly buffer Out { uvec4 outputs[]; };

#define NORM_BINDING 3
#include "quantize.glsl"

void main() {
  const uint run = gl_GlobalInvocationID.x;
  const uint row = gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y;
  if (row >= p.rows) return;
  const uint from = (p.first_token + row) * (p.in_stride / 4);
  const InputRun made = quantized_run(from, run, p.is_wide != 0, norm_factor(from));
  if (run >= p.runs) return;
  const uint to = row * (p.out_stride / 4) + 3 * run;
  outputs[to] = made.low;
  outputs[to + 1] = made.high;
  outputs[to + 2] = uvec4(made.sums, floatBitsToUint(made.scale), 0);
}
