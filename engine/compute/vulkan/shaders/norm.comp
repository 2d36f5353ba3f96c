#version 450
// The RMS norm of one row or of one head of it, or a DeltaNet's L2 norm of a query or key.
#include "common.glsl"
#include "arithmetic.glsl"

const uint RMS = 0, ADDED_RMS = 1, L2 = 2;

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint kind;
  uint size;
  uint first_head;
  uint first_token;
  uint in_stride;
  uint out_stride;
  float number;  // RMS's epsilon, or L2's scale.
  uint first_column;  // Of the output.
  uint weight_size;   // 0, a head's, or the row's.
} p;

layout(std430, binding = 1) readonly buffer Weight { float weight[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };

vec4 input_quad(uint from, uint quad, uint size) {
  vec4 x;
  [[unroll]] for (uint i = 0; i < 4; ++i) x[i] = 4 * quad + i < size ? inputs[from + 4 * quad + i] : 0;
  return x;
}

#include "squares.glsl"

void main() {
  const uint column = (p.first_head + gl_WorkGroupID.x) * p.size;
  const uint from = (p.first_token + gl_WorkGroupID.y) * p.in_stride + column;
  const uint to = gl_WorkGroupID.y * p.out_stride + p.first_column + column;
  const float squares = sum_of_squares(from, p.size);
  const float factor =
      p.kind == L2 ? divided(p.number, root(squares + l2_norm_epsilon)) : inverse_rms(squares, p.size, p.number);
  for (uint i = gl_LocalInvocationID.x; i < p.size; i += THREADS) {
    const float x = inputs[from + i];
    const float own = p.weight_size == 0 ? 1 : weight[p.weight_size == p.size ? i : column + i];
    precise float value = p.kind == L2 ? floored(x * factor) : x * own * factor;
    if (p.kind == ADDED_RMS) value += outputs[to + i];
    outputs[to + i] = checked(value, p.operation);
  }
}
