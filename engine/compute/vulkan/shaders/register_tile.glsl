// Each thread has a block of the workgroup's tile in registers.
#include "tiles.glsl"

const uint ROW_THREADS = ROWS / OWN_ROWS;

uint own_row;  // Within the tile; the others follow ROW_THREADS apart.
uint own_token;
float sums[OWN];  // By row, then by token.

void start_sums() {
  own_row = gl_LocalInvocationID.x % ROW_THREADS;
  own_token = gl_LocalInvocationID.x / ROW_THREADS * OWN_TOKENS;
  [[unroll]] for (uint i = 0; i < OWN; ++i) sums[i] = 0;
}

bool has_tokens() { return first_slot + own_token < end_slot; }

// One sum at a time, moving the others up, so that they stay in registers.
void finish_sums() {
  [[dont_unroll]] for (uint own = has_tokens() ? 0 : OWN; own < OWN; ++own) {
    finish_in_tile(own / OWN_TOKENS * ROW_THREADS + own_row, own_token + own % OWN_TOKENS, sums[0]);
    [[unroll]] for (uint i = 0; i < OWN - 1; ++i) sums[i] = sums[i + 1];
  }
}
