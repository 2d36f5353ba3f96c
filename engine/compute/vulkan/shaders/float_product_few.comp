#version 450
// Matrices times a few tokens of floats. A row and token are one chain of fmas, so they have one
// thread; the others help to bring its operands into shared memory.
#include "product.glsl"
#include "few.glsl"

const uint SHARED_QUADS = SLICES == 1 ? 0 : 8 * SLICES;  // Of a row.

shared vec4 row_quads[SHARED_QUADS * ROWS + 1];
shared vec4 token_quads[SHARED_QUADS * TOKENS + 1];

vec4 input_quad(uint token, uint quad) { return floored(uintBitsToFloat(inputs[input_of_token(token) + quad])); }

void add_own_run(Run run, uint index) {
  [[unroll]] for (uint i = 0; i < 8 * TOKENS; ++i) {
    const uint j = i / TOKENS, t = i % TOKENS;
    sums[t] = fold(four_weights(run, j), input_quad(t, 8 * index + j), sums[t]);
  }
}

void add_shared_runs(Run run, uint first) {
  const uint quads = 8 * min(SLICES, p.runs - first);
  [[unroll]] for (uint j = 0; j < 8; ++j) row_quads[(8 * slice + j) * ROWS + lane] = four_weights(run, j);
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < quads * TOKENS; i += THREADS) {
    token_quads[i] = input_quad(i % TOKENS, 8 * first + i / TOKENS);
  }
  barrier();
  [[dont_unroll]] for (uint quad = slice < TOKENS ? 0 : quads; quad < quads; quad += DEPTH) {
    [[unroll]] for (uint i = 0; i < DEPTH * OWN; ++i) {
      const uint at = quad + i / OWN, k = i % OWN;
      sums[k] = fold(row_quads[at * ROWS + lane], token_quads[at * TOKENS + slice + k * SLICES], sums[k]);
    }
  }
  barrier();
}

void main() {
  if (!start_rows()) return;
  [[dont_unroll]] for (uint first = 0; first < p.runs; first += SLICES) {
    const Run run = run_of(own_matrix, own_row, min(first + slice, p.runs - 1));
    if (SLICES == 1) {
      add_own_run(run, first);
    } else {
      add_shared_runs(run, first);
    }
  }
  finish_rows();
}
