#version 450
// A quantized matrix times many tokens.
#include "block_product.glsl"
#include "register_tile.glsl"

shared WeightRun row_tile[DEPTH * ROWS];
shared InputRun token_tile[DEPTH * TOKENS];

void load_tiles(uint first, uint runs) {
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < runs * ROWS; i += THREADS) {
    row_tile[i] = weight_run(matrix, first_row + i % ROWS, first + i / ROWS);
  }
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < runs * TOKENS; i += THREADS) {
    token_tile[i] = input_run(tile_input(i % TOKENS), first + i / TOKENS);
  }
}

ivec2 products[OWN];

void add_run(uint own, bool ends_term) {
  InputRun x[OWN_TOKENS];
  WeightRun w[OWN_ROWS];
  [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) x[t] = token_tile[own * TOKENS + own_token + t];
  [[unroll]] for (uint r = 0; r < OWN_ROWS; ++r) w[r] = row_tile[own * ROWS + r * ROW_THREADS + own_row];
  [[unroll]] for (uint i = 0; i < OWN; ++i) products[i] += integer_products(w[i / OWN_TOKENS], x[i % OWN_TOKENS]);
  if (!ends_term) return;
  [[unroll]] for (uint i = 0; i < OWN; ++i) {
    sums[i] = add_term(sums[i], term_of(w[i / OWN_TOKENS].scales, x[i % OWN_TOKENS].scale, vec2(products[i])));
    products[i] = ivec2(0);
  }
}

void main() {
  if (!start_tile()) return;
  start_sums();
  [[unroll]] for (uint i = 0; i < OWN; ++i) products[i] = ivec2(0);
  [[dont_unroll]] for (uint first = 0; first < p.runs; first += DEPTH) {
    const uint runs = DEPTH == 1 ? 1 : min(DEPTH, p.runs - first);
    load_tiles(first, runs);
    barrier();
    for (uint own = 0; own < runs; ++own) add_run(own, (first + own + 1) % RUNS_IN_TERM == 0);
    barrier();
  }
  finish_sums();
}
