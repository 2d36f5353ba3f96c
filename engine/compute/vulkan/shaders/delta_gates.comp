#version 450
// The decay and the beta of the delta rule; a thread has one value head of one token. In Mamba-2
// the beta is the step that the decay comes from.
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_head;
  uint heads;
  uint in_stride;
  uint out_stride;
  uint first_column;  // Of the output.
  uint has_betas;
} p;

layout(std430, binding = 1) readonly buffer Betas { float betas[]; };
layout(std430, binding = 2) readonly buffer Alphas { float alphas[]; };
layout(std430, binding = 3) readonly buffer Rates { float rates[]; };
layout(std430, binding = 4) readonly buffer Biases { float biases[]; };
layout(std430, binding = 5) writeonly buffer Out { float outputs[]; };

void main() {
  if (gl_GlobalInvocationID.x >= p.heads) return;
  const uint head = p.first_head + gl_GlobalInvocationID.x;
  const uint from = gl_WorkGroupID.y * p.in_stride + head;
  const uint to = gl_WorkGroupID.y * p.out_stride + p.first_column + 2 * head;
  const float step = alphas[from] + biases[head];
  outputs[to] = checked(decay(rates[head], step), p.operation);
  outputs[to + 1] = checked(p.has_betas != 0 ? sigmoid_gate(betas[from], 1) : softplus(step), p.operation);
}
