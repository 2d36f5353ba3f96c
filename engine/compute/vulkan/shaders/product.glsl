// What the shaders for matrix products share: where their operands are, and the epilogue.
#include "common.glsl"
#include "arithmetic.glsl"
#include "weights.glsl"

// A Tiling of tilings.h.
layout(constant_id = 8) const uint ROWS = 16;
layout(constant_id = 9) const uint TOKENS = 1;
layout(constant_id = 10) const uint DEPTH = 1;
layout(constant_id = 11) const uint THREADS = 128;
layout(local_size_x_id = 11) in;

const uint STORE = 0, ADD = 1, TIMES_SILU = 2, TIMES_GELU = 3, TIMES_GPT_OSS = 4, RELU_SQUARED = 5;
const uint UNROUTED = 0, FROM_TOKENS = 1, FROM_SLOTS = 2;
const uint BY_HEADS = 3;  // Each head is an expert, which has a slot for every token.

// One of the matrices of a dispatch, and where its results go.
struct Part {
  uint start;  // In the bound words.
  uint rows;
  uint first_column;
  uint out_stride;
};

layout(push_constant) uniform Parameters {
  uint operation;
  uint runs;
  uint panel_words;
  uint tokens;
  uint first_token;
  uint in_stride;
  uint ending;
  uint routing;  // With experts, a row of the output is a slot: one token's choice of one expert.
  uint experts;
  uint first_expert;  // These are bound, `expert_words` apart.
  uint bound_experts;
  uint expert_words;
  uint is_normed;  // These two are for a shader that quantizes its own input.
  float epsilon;
  uint is_gated;  // The second part gives the first its gates, which are otherwise in the output.
  float limit;    // Of the gates and their factors, unless it is 0.
  Part parts[3];
} p;

layout(std430, binding = 2) readonly buffer In { uvec4 inputs[]; };
layout(std430, binding = 3) buffer Out { float outputs[]; };
layout(std430, binding = 4) readonly buffer Routes { uvec4 routes[]; };  // See route.comp.

Part part;

// In units of four words.
uint input_for(uint slot) {
  const uint row = p.routing == FROM_TOKENS ? routes[p.experts + slot].x : slot;
  return (p.first_token + row) * (p.in_stride / 4);
}

// Past the last row it repeats that.
Run run_of(uint matrix, uint row, uint index) {
  return load_run(matrix, part.rows, p.runs, p.panel_words, min(row, part.rows - 1), index);
}

float biased(uint matrix, uint row, float sum) {
#ifdef INTEGER_PRODUCTS
  if (RUNS_IN_SCALE != 0) sum = floored(sum * tensor_scale_of(matrix, p.panel_words, row, 0));
#endif
  return sum + uintBitsToFloat(words[matrix + (row / PANEL_ROWS + 1) * p.panel_words - PANEL_ROWS + row % PANEL_ROWS]);
}

uint output_at(uint row, uint slot) { return slot * part.out_stride + part.first_column + row; }

void finish(uint at, float value, float gate) {
  if (p.ending == RELU_SQUARED) {
    value = relu_squared(checked(value, p.operation));
  } else if (p.ending != STORE) {
    float other = p.is_gated != 0 ? gate : outputs[at];
    if (p.limit != 0) {
      other = at_most(other, p.limit);
      value = within(value, p.limit);
    }
    value = p.ending == ADD          ? value + other
            : p.ending == TIMES_SILU ? swiglu(other, value)
            : p.ending == TIMES_GELU ? geglu(other, value)
                                     : gpt_oss_glu(other, value);
  }
  outputs[at] = checked(value, p.operation);
}
