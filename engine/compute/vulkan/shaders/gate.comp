#version 450
// Multiplies by a function of gates; a thread has one column. The output's columns may be in the
// order of a Transposition.
#include "common.glsl"
#include "arithmetic.glsl"

const uint SIGMOID = 0, ONE_SIGMOID = 1, SILU = 2;

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint kind;
  uint first_column;
  uint columns;
  uint stride;
  uint gate_stride;
  uint outer;
  uint inner;
  uint piece;
} p;

layout(std430, binding = 1) readonly buffer Gates { float gates[]; };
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
  const float gate = gates[token * p.gate_stride + (p.kind == ONE_SIGMOID ? 0 : column)];
  const float x = inputs[token * p.stride + column];
  const float gated = sigmoid_gate(gate, p.kind == SIGMOID ? x : p.kind == SILU ? gate : 1);
  outputs[token * p.stride + place_of(column)] = checked(p.kind == SIGMOID ? gated : gated * x, p.operation);
}
