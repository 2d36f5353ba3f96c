#version 450
// A matrix times many tokens of floats.
#include "product.glsl"
#include "register_tile.glsl"

shared vec4 row_tile[8 * ROWS];
shared vec4 token_tile[8 * TOKENS];

void load_tiles(uint index) {
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < ROWS; i += THREADS) {
    const Run run = run_of(matrix, first_row + i, index);
    [[unroll]] for (uint j = 0; j < 8; ++j) row_tile[j * ROWS + i] = four_weights(run, j);
  }
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < 8 * TOKENS; i += THREADS) {
    token_tile[i] = floored(uintBitsToFloat(inputs[tile_input(i / 8) + 8 * index + i % 8]));
  }
}

void main() {
  if (!start_tile()) return;
  start_sums();
  const uint steps = has_tokens() ? 8 : 0;
  [[dont_unroll]] for (uint index = 0; index < p.runs; ++index) {
    load_tiles(index);
    barrier();
    [[dont_unroll]] for (uint j = 0; j < steps; ++j) {
      vec4 x[OWN_TOKENS];
      [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) x[t] = token_tile[8 * (own_token + t) + j];
      [[unroll]] for (uint r = 0; r < OWN_ROWS; ++r) {
        const vec4 w = row_tile[j * ROWS + r * ROW_THREADS + own_row];
        [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) {
          sums[r * OWN_TOKENS + t] = fold(w, x[t], sums[r * OWN_TOKENS + t]);
        }
      }
    }
    barrier();
  }
  finish_sums();
}
