#version 450
// The RMS norm of one row, or of one head of it. Squares go to 128 sums by column, added in order.
#include "common.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint size;
  uint first_head;
  uint first_token;
  uint in_stride;
  uint out_stride;
  uint adds;
  float epsilon;
} p;

layout(std430, binding = 1) readonly buffer Weight { float weight[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };

shared float squares[128];

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint column = (p.first_head + gl_WorkGroupID.x) * p.size;
  const uint from = (p.first_token + gl_WorkGroupID.y) * p.in_stride + column;
  const uint to = gl_WorkGroupID.y * p.out_stride + column;
  precise float own = 0;
  for (uint i = thread; i < p.size; i += 128) own = fma(inputs[from + i], inputs[from + i], own);
  squares[thread] = own;
  barrier();

  precise float total = 0;
  [[unroll]] for (uint i = 0; i < 128; ++i) total += squares[i];
  precise float factor = 1 / sqrt(checked(total, p.operation) / float(p.size) + p.epsilon);
  for (uint i = thread; i < p.size; i += 128) {
    precise float value = inputs[from + i] * weight[i] * factor;
    if (p.adds != 0) value += outputs[to + i];
    outputs[to + i] = checked(value, p.operation);
  }
}
