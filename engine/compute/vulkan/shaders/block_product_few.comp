#version 450
// Quantized matrices times a few tokens. All threads work out terms into shared memory, and then one
// thread for each row and token adds them in order.
#include "block_product.glsl"
#include "few.glsl"
#define NORM_BINDING 7
#include "quantize.glsl"

// If it is not 0, there is one token of floats, of at most so many runs. Every workgroup quantizes
// it, which is quicker than a dispatch and a barrier.
layout(constant_id = 12) const uint OWN_INPUT = 0;

const uint RUNS_AT_ONCE = WIDE ? 8 : DEPTH;  // Of a thread.
const uint TERMS_AT_ONCE = WIDE ? 1 : DEPTH;
const uint SHARED_TERMS = SLICES == 1 ? 0 : THREADS * TERMS_AT_ONCE * TOKENS;

shared InputRun own_input[OWN_INPUT + 1];
shared vec2 terms[SHARED_TERMS + 1];
shared vec2 second_terms[TWO_FMAS * SHARED_TERMS + 1];

uint token_inputs[TOKENS];

void quantize_input() {
  const float factor = norm_factor(token_inputs[0]);
  [[dont_unroll]] for (uint first = 0; first < p.runs; first += THREADS) {
    const uint run = first + gl_LocalInvocationID.x;
    const InputRun made = quantized_run(token_inputs[0], run, WIDE, factor);
    if (run < p.runs) own_input[run] = made;
  }
  barrier();
}

InputRun input_of(uint token, uint index) {
  if (OWN_INPUT != 0) return own_input[index];
  return input_run(token_inputs[token], index);
}

void keep_term(uint own, uint token, vec4 term) {
  const uint at = ((slice * TERMS_AT_ONCE + own) * TOKENS + token) * ROWS + lane;
  if (SLICES == 1) {
    sums[token] = add_term(sums[token], term);
  } else {
    terms[at] = term.xy;
    if (TWO_FMAS != 0) second_terms[at] = term.zw;
  }
}

// Runs past the last give terms of 0.
void work_out_terms(uint first) {
  WeightRun w[DEPTH];
  ivec2 products[TOKENS];
  [[unroll]] for (uint t = 0; t < TOKENS; ++t) products[t] = ivec2(0);
  [[dont_unroll]] for (uint index = first; index < first + RUNS_AT_ONCE; index += DEPTH) {
    [[unroll]] for (uint d = 0; d < DEPTH; ++d) w[d] = weight_run(own_matrix, own_row, min(index + d, p.runs - 1));
    [[unroll]] for (uint i = 0; i < DEPTH * TOKENS; ++i) {
      const uint d = i / TOKENS, t = i % TOKENS;
      const InputRun x = input_of(t, min(index + d, p.runs - 1));
      const ivec2 own = integer_products(w[d], x);
      products[t] += own;
      if (!WIDE) keep_term(d, t, index + d < p.runs ? term_of(w[d].scales, x.scale, vec2(own)) : vec4(0));
    }
    if (!WIDE) return;
  }
  [[unroll]] for (uint t = 0; t < TOKENS; ++t) {
    keep_term(0, t, term_of(w[0].scales, input_of(t, first).scale, vec2(products[t])));
  }
}

void add_terms(uint slices) {
  [[dont_unroll]] for (uint from = slice < TOKENS ? 0 : slices; from < slices; ++from) {
    [[unroll]] for (uint i = 0; i < TERMS_AT_ONCE * OWN; ++i) {
      const uint k = i % OWN;
      const uint at = ((from * TERMS_AT_ONCE + i / OWN) * TOKENS + slice + k * SLICES) * ROWS + lane;
      sums[k] = add_term(sums[k], vec4(terms[at], second_terms[TWO_FMAS * at]));
    }
  }
}

void main() {
  if (!start_rows()) return;
  [[unroll]] for (uint t = 0; t < TOKENS; ++t) token_inputs[t] = input_of_token(t);
  if (OWN_INPUT != 0) quantize_input();
  [[dont_unroll]] for (uint first = 0; first < p.runs; first += SLICES * RUNS_AT_ONCE) {
    const uint own_first = first + slice * RUNS_AT_ONCE;
    if (own_first < p.runs) work_out_terms(own_first);
    if (SLICES == 1) continue;
    barrier();
    add_terms(min(SLICES, (p.runs - first + RUNS_AT_ONCE - 1) / RUNS_AT_ONCE));
    barrier();
  }
  finish_rows();
}
