#version 450
// A quantized matrix times many tokens.
#include "block_product.glsl"
#include "tiles.glsl"

shared WeightRun row_tile[TILE_ROWS];
shared InputRun token_tile[TILE_TOKENS];

void load_tiles(uint index) {
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_ROWS; i += THREADS) {
    row_tile[i] = weight_run(matrix, first_row + i, index);
  }
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_TOKENS; i += THREADS) {
    token_tile[i] = input_run(tile_input(i), index);
  }
}

void main() {
  if (!start_tile()) return;
  ivec2 products[OWN];
  [[unroll]] for (uint i = 0; i < OWN; ++i) products[i] = ivec2(0);
  [[dont_unroll]] for (uint index = 0; index < p.runs; ++index) {
    load_tiles(index);
    barrier();
    InputRun x[OWN_TOKENS];
    WeightRun w[OWN_ROWS];
    [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) x[t] = token_tile[own_token + t];
    [[unroll]] for (uint r = 0; r < OWN_ROWS; ++r) w[r] = row_tile[r * ROW_THREADS + own_row];
    [[unroll]] for (uint i = 0; i < OWN; ++i) products[i] += integer_products(w[i / OWN_TOKENS], x[i % OWN_TOKENS]);
    if ((index + 1) % RUNS_IN_TERM == 0) {
      [[unroll]] for (uint i = 0; i < OWN; ++i) {
        sums[i] = add_term(sums[i], term_of(w[i / OWN_TOKENS], x[i % OWN_TOKENS], products[i]));
        products[i] = ivec2(0);
      }
    }
    barrier();
  }
  finish_tile();
}
