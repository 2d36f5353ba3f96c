#version 450
// cpu::weigh_row; a thread has one token.
#include "common.glsl"
#include "arithmetic.glsl"

layout(constant_id = 0) const uint COUNT = 4;
layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint tokens;
  uint stride;
  uint has_matrix;
  uint steps;
  float epsilon;
} p;

layout(std430, binding = 1) readonly buffer Scales { float scales[]; };
layout(std430, binding = 2) readonly buffer Biases { float biases[]; };
layout(std430, binding = 3) buffer Weights { float weights[]; };

uint row;
float matrix[COUNT * COUNT];

float raw(uint i) {
  return checked(floored(weights[row + i]) * floored(scales[min(i / COUNT, 2)]) + floored(biases[i]), p.operation);
}

void normalize_lines(uint apart, uint along, float epsilon) {
  [[dont_unroll]] for (uint line = 0; line < COUNT * apart; line += apart) {
    float sum = 0;
    [[unroll]] for (uint i = 0; i < COUNT; ++i) sum += matrix[line + i * along];
    [[unroll]] for (uint i = 0; i < COUNT; ++i) matrix[line + i * along] = floored(divided(matrix[line + i * along], sum + epsilon));
  }
}

void main() {
  if (gl_GlobalInvocationID.x >= p.tokens) return;
  row = gl_GlobalInvocationID.x * p.stride;
  const float epsilon = floored(p.epsilon);
  [[dont_unroll]] for (uint i = 0; i < (1 + p.has_matrix) * COUNT; ++i) {
    weights[row + i] = floored(sigmoid_gate(raw(i), i < COUNT ? 1 : 2)) + (i < COUNT ? epsilon : 0);
  }
  if (p.has_matrix == 0) return;
  [[dont_unroll]] for (uint first = 0; first < COUNT * COUNT; first += COUNT) {
    float largest = raw(2 * COUNT + first);
    [[dont_unroll]] for (uint i = first; i < first + COUNT; ++i) largest = max(largest, raw(2 * COUNT + i));
    [[dont_unroll]] for (uint i = first; i < first + COUNT; ++i) matrix[i] = softmax_weight(raw(2 * COUNT + i), largest, 1);
  }
  normalize_lines(COUNT, 1, 0);
  [[dont_unroll]] for (uint i = 0; i < COUNT * COUNT; ++i) matrix[i] += epsilon;
  // Columns first and last, and rows between.
  [[dont_unroll]] for (uint turn = 1; turn < 2 * p.steps; ++turn) {
    normalize_lines(turn % 2 == 0 ? COUNT : 1, turn % 2 == 0 ? 1 : COUNT, max(epsilon, smallest_operand));
  }
  [[dont_unroll]] for (uint i = 0; i < COUNT * COUNT; ++i) weights[row + 2 * COUNT + i] = checked(matrix[i], p.operation);
}
