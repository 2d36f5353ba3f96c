#version 450
// A StreamMix of device.h; a thread has one column of every stream.
#include "common.glsl"
#include "arithmetic.glsl"

layout(constant_id = 0) const uint INPUTS = 1;
layout(constant_id = 1) const uint OUTPUTS = 1;
layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint width;
  uint in_stride;
  uint out_stride;
  uint weight_stride;  // 0 if there are none.
  uint first_weight;
  float scale;
  uint adds;
} p;

layout(std430, binding = 1) readonly buffer Weights { float weights[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };

void main() {
  const uint column = gl_GlobalInvocationID.x, token = gl_WorkGroupID.y;
  if (column >= p.width) return;
  // All are read before any is written, since the buffers may be the same.
  float sums[OUTPUTS];
  [[unroll]] for (uint j = 0; j < OUTPUTS; ++j) {
    sums[j] = p.adds != 0 ? floored(outputs[token * p.out_stride + j * p.width + column]) : 0;
  }
  [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
    const float x = floored(inputs[token * p.in_stride + i * p.width + column]);
    [[unroll]] for (uint j = 0; j < OUTPUTS; ++j) {
      const float own = p.weight_stride != 0 ? weights[token * p.weight_stride + p.first_weight + i * OUTPUTS + j] : 1;
      sums[j] += floored(own * p.scale) * x;
    }
  }
  [[unroll]] for (uint j = 0; j < OUTPUTS; ++j) {
    outputs[token * p.out_stride + j * p.width + column] = checked(sums[j], p.operation);
  }
}
