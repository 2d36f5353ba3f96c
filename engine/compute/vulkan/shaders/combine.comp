#version 450
// A Combination of device.h; a thread has one column. The output's columns may be in the order of a
// Transposition.
#include "common.glsl"
#include "arithmetic.glsl"

const uint COPY = 0, ADD = 1, MULTIPLY = 2, TIMES_SIGMOID = 3, TIMES_SILU = 4, SIGMOID = 6, SILU = 7;

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint how;
  uint first_column;
  uint columns;
  uint stride;
  uint y_first;  // The column that goes with `first_column`.
  uint y_step;   // 0 if one column serves all.
  uint y_stride;
  float y_scale;
  uint outer;
  uint inner;
  uint piece;
} p;

layout(std430, binding = 1) readonly buffer Second { float seconds[]; };
layout(std430, binding = 2) readonly buffer In { float inputs[]; };
layout(std430, binding = 3) writeonly buffer Out { float outputs[]; };

uint place_of(uint item) {
  const uint within = item % (p.outer * p.inner * p.piece);
  const uint index = within / p.piece;
  return item - within + (index % p.inner * p.outer + index / p.inner) * p.piece + within % p.piece;
}

void main() {
  if (gl_GlobalInvocationID.x >= p.columns) return;
  const uint column = p.first_column + gl_GlobalInvocationID.x;
  const uint token = gl_WorkGroupID.y;
  const float x = p.how >= SIGMOID ? 1 : inputs[token * p.stride + column];
  const float y = p.y_scale * seconds[token * p.y_stride + p.y_first + p.y_step * gl_GlobalInvocationID.x];
  const float result = p.how == COPY                                ? floored(y)
                       : p.how == ADD                               ? x + y
                       : p.how == MULTIPLY                          ? x * y
                       : p.how == TIMES_SIGMOID || p.how == SIGMOID ? sigmoid_gate(y, x)
                       : p.how == TIMES_SILU || p.how == SILU       ? swiglu(y, x)
                                                                    : geglu(x, y);
  outputs[token * p.stride + place_of(column)] = checked(result, p.operation);
}
