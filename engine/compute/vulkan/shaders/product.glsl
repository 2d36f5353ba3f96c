// What the shaders for matrix products share: where their operands are, and the epilogue.
#include "common.glsl"
#include "arithmetic.glsl"
#include "weights.glsl"

const uint STORE = 0, ADD = 1, TIMES_SILU = 2, TIMES_GELU = 3;
const uint UNROUTED = 0, FROM_TOKENS = 1, FROM_SLOTS = 2;

layout(push_constant) uniform Parameters {
  uint operation;
  uint rows;
  uint runs;
  uint panel_words;
  uint tokens;
  uint first_token;
  uint in_stride;
  uint first_column;
  uint out_stride;
  uint ending;
  uint routing;  // With experts, a row of the output is a slot: one token's choice of one expert.
  uint experts;
  uint first_expert;  // These are bound, `expert_words` apart.
  uint bound_experts;
  uint expert_words;
} p;

layout(std430, binding = 2) readonly buffer In { uvec4 inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };
layout(std430, binding = 4) readonly buffer Routes { uvec4 routes[]; };  // See route.comp.

// In units of four words.
uint input_for(uint slot) {
  const uint row = p.routing == FROM_TOKENS ? routes[p.experts + slot].x : slot;
  return (p.first_token + row) * (p.in_stride / 4);
}

// For one slot: where its matrix starts, or ~0 if its expert is not bound.
uint matrix_for(uint slot) {
  const uint expert = p.routing == UNROUTED ? 0 : routes[p.experts + slot].y - p.first_expert;
  return expert < p.bound_experts ? expert * p.expert_words : ~0u;
}

// Past the last row it repeats that.
Run run_of(uint matrix, uint row, uint index) {
  row = min(row, p.rows - 1);
  return load_run(matrix + row / PANEL_ROWS * p.panel_words, row % PANEL_ROWS, index, p.runs);
}

void finish(uint matrix, uint row, uint slot, float sum) {
  const uint bias = matrix + (row / PANEL_ROWS + 1) * p.panel_words - PANEL_ROWS + row % PANEL_ROWS;
  const uint at = slot * p.out_stride + p.first_column + row;
  precise float value = sum + uintBitsToFloat(words[bias]);
  if (p.ending == ADD) {
    value += outputs[at];
  } else if (p.ending != STORE) {
    value = p.ending == TIMES_SILU ? swiglu(outputs[at], value) : geglu(outputs[at], value);
  }
  outputs[at] = checked(value, p.operation);
}
