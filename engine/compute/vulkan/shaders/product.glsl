// The definition of a matrix product, which both of its shaders follow. A row is cut into runs of
// 32 columns. Run r goes to partial sum r mod 16, by one fma for each column in order. The partial
// sums are added in order, and then the bias.
#include "common.glsl"
#include "weights.glsl"

const uint PARTIALS = 16;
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

layout(std430, binding = 2) readonly buffer In { vec4 inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };
layout(std430, binding = 4) readonly buffer Routes { uvec4 routes[]; };  // See route.comp.

// In vec4s.
uint input_for(uint slot) {
  const uint row = p.routing == FROM_TOKENS ? routes[p.experts + slot].x : slot;
  return (p.first_token + row) * (p.in_stride / 4);
}

void finish(uint matrix, uint row, uint slot, float sum) {
  const uint bias = matrix + (row / PANEL_ROWS + 1) * p.panel_words - PANEL_ROWS + row % PANEL_ROWS;
  const uint at = slot * p.out_stride + p.first_column + row;
  precise float value = sum + uintBitsToFloat(words[bias]);
  if (p.ending == ADD) {
    value += outputs[at];
  } else if (p.ending != STORE) {
    const float gate = outputs[at];
    precise float exponent =
        p.ending == TIMES_SILU ? -gate : gate * fma(gate * gate, -0.071354816, -1.5957691);
    value *= gate / (1 + exp(clamp(exponent, -80, 80)));
  }
  outputs[at] = checked(value, p.operation);
}
