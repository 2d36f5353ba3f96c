#version 450
// A matrix times many tokens. A workgroup decodes one run of its rows into shared memory, beside
// the same columns of its tokens, and each thread multiplies a block of them in registers.
#include "product.glsl"

layout(constant_id = 8) const uint TILE_ROWS = 64;
layout(constant_id = 9) const uint TILE_TOKENS = 64;
layout(constant_id = 10) const uint OWN_ROWS = 8;
layout(constant_id = 11) const uint OWN_TOKENS = 4;
layout(local_size_x_id = 12) in;

const uint ROW_THREADS = TILE_ROWS / OWN_ROWS;
const uint TOKEN_THREADS = TILE_TOKENS / OWN_TOKENS;
const uint THREADS = ROW_THREADS * TOKEN_THREADS;
const uint OWN = OWN_ROWS * OWN_TOKENS;

shared vec4 row_tile[8 * TILE_ROWS];
shared vec4 token_tile[8 * TILE_TOKENS];

uint matrix;
uint first_row;
uint first_slot;
uint end_slot;

// Past an edge it repeats the last row or token, whose results are not stored.
void load_tiles(uint index) {
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_ROWS; i += THREADS) {
    const uint row = min(first_row + i, p.rows - 1);
    const Run run =
        load_run(matrix + row / PANEL_ROWS * p.panel_words, row % PANEL_ROWS, index, p.runs);
    [[unroll]] for (uint j = 0; j < 8; ++j) row_tile[j * TILE_ROWS + i] = four_weights(run, j);
  }
  [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < 8 * TILE_TOKENS; i += THREADS) {
    token_tile[i] = inputs[input_for(min(first_slot + i / 8, end_slot - 1)) + 8 * index + i % 8];
  }
}

void main() {
  const uvec2 slots =
      p.routing == UNROUTED ? uvec2(0, p.tokens) : routes[p.first_expert + gl_WorkGroupID.z].xy;
  matrix = gl_WorkGroupID.z * p.expert_words;
  first_row = gl_WorkGroupID.y * TILE_ROWS;
  first_slot = slots.x + gl_WorkGroupID.x * TILE_TOKENS;
  end_slot = slots.y;
  if (first_slot >= end_slot) return;
  const uint own_row = gl_LocalInvocationID.x % ROW_THREADS;
  const uint own_token = gl_LocalInvocationID.x / ROW_THREADS * OWN_TOKENS;
  const uint steps = first_slot + own_token < end_slot ? 8 : 0;

  precise float totals[OWN];
  [[unroll]] for (uint i = 0; i < OWN; ++i) totals[i] = 0;
  [[dont_unroll]] for (uint partial = 0; partial < min(PARTIALS, p.runs); ++partial) {
    float sums[OWN];
    [[unroll]] for (uint i = 0; i < OWN; ++i) sums[i] = 0;
    [[dont_unroll]] for (uint index = partial; index < p.runs; index += PARTIALS) {
      load_tiles(index);
      barrier();
      [[dont_unroll]] for (uint j = 0; j < steps; ++j) {
        vec4 x[OWN_TOKENS];
        [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) x[t] = token_tile[8 * (own_token + t) + j];
        [[unroll]] for (uint r = 0; r < OWN_ROWS; ++r) {
          const vec4 w = row_tile[j * TILE_ROWS + r * ROW_THREADS + own_row];
          [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) {
            sums[r * OWN_TOKENS + t] = fold(w, x[t], sums[r * OWN_TOKENS + t]);
          }
        }
      }
      barrier();
    }
    [[unroll]] for (uint i = 0; i < OWN; ++i) totals[i] += sums[i];
  }

  // One row at a time, moving the others up, so that the totals stay in registers.
  [[dont_unroll]] for (uint r = 0; r < OWN_ROWS; ++r) {
    const uint row = first_row + r * ROW_THREADS + own_row;
    [[unroll]] for (uint t = 0; t < OWN_TOKENS; ++t) {
      const uint slot = first_slot + own_token + t;
      if (row < p.rows && slot < end_slot) finish(matrix, row, slot, totals[t]);
    }
    [[unroll]] for (uint i = 0; i < OWN - OWN_TOKENS; ++i) totals[i] = totals[i + OWN_TOKENS];
  }
}
