#version 450
// A quantized matrix times one token. All threads work out terms into shared memory, and then one
// thread for each row adds them in order.
#include "block_product.glsl"

layout(constant_id = 8) const uint ROWS = 8;
layout(local_size_x = 128) in;

const uint SLICES = 128 / ROWS;
const uint TERMS_AT_ONCE = 4 * SLICES;

shared vec4 terms[512];

void main() {
  const uint slot = gl_WorkGroupID.y;
  const uint matrix = matrix_for(slot);
  if (matrix == ~0u) return;
  const uint lane = gl_LocalInvocationID.x % ROWS;
  const uint slice = SLICES == 1 ? 0 : gl_LocalInvocationID.x / ROWS;
  const uint row = gl_WorkGroupID.x * ROWS + lane;
  const uint token = input_for(slot);
  const uint term_count = p.runs / RUNS_IN_TERM;

  float sum = 0;
  [[dont_unroll]] for (uint first = 0; first < term_count; first += TERMS_AT_ONCE) {
    const uint count = min(TERMS_AT_ONCE, term_count - first);
    [[dont_unroll]] for (uint i = slice; i < count; i += SLICES) {
      WeightRun w;
      InputRun x;
      ivec2 products = ivec2(0);
      [[dont_unroll]] for (uint part = 0; part < RUNS_IN_TERM; ++part) {
        const uint index = (first + i) * RUNS_IN_TERM + part;
        w = weight_run(matrix, row, index);
        x = input_run(token, index);
        products += integer_products(w, x);
      }
      terms[i * ROWS + lane] = term_of(w, x, products);
    }
    barrier();
    [[dont_unroll]] for (uint i = slice == 0 ? 0 : count; i < count; ++i) sum = add_term(sum, terms[i * ROWS + lane]);
    barrier();
  }
  if (slice == 0 && row < p.rows) finish(matrix, row, slot, sum);
}
