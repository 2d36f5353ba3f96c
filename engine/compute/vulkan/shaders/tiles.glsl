// A matrix times many tokens. A workgroup has a tile of rows and tokens, and goes through the columns
// a run at a time, by way of shared memory. Each thread has a block of the tile in registers.
layout(constant_id = 8) const uint TILE_ROWS = 64;
layout(constant_id = 9) const uint TILE_TOKENS = 32;
layout(constant_id = 10) const uint OWN_ROWS = 4;
layout(constant_id = 11) const uint OWN_TOKENS = 4;
layout(local_size_x_id = 12) in;

const uint ROW_THREADS = TILE_ROWS / OWN_ROWS;
const uint THREADS = ROW_THREADS * (TILE_TOKENS / OWN_TOKENS);
const uint OWN = OWN_ROWS * OWN_TOKENS;

uint matrix;
uint first_row;
uint first_slot;
uint end_slot;
uint own_row;  // Within the tile; the others follow ROW_THREADS apart.
uint own_token;
float sums[OWN];  // By row, then by token.

// Returns whether the tile has any token.
bool start_tile() {
  const uvec2 slots =
      p.routing == UNROUTED ? uvec2(0, p.tokens) : routes[p.first_expert + gl_WorkGroupID.z].xy;
  matrix = gl_WorkGroupID.z * p.expert_words;
  first_row = gl_WorkGroupID.y * TILE_ROWS;
  first_slot = slots.x + gl_WorkGroupID.x * TILE_TOKENS;
  end_slot = slots.y;
  own_row = gl_LocalInvocationID.x % ROW_THREADS;
  own_token = gl_LocalInvocationID.x / ROW_THREADS * OWN_TOKENS;
  [[unroll]] for (uint i = 0; i < OWN; ++i) sums[i] = 0;
  return first_slot < end_slot;
}

bool has_tokens() { return first_slot + own_token < end_slot; }

// Past the last token it repeats that.
uint tile_input(uint token) { return input_for(min(first_slot + token, end_slot - 1)); }

// One sum at a time, moving the others up, so that they stay in registers.
void finish_tile() {
  [[dont_unroll]] for (uint own = has_tokens() ? 0 : OWN; own < OWN; ++own) {
    const uint row = first_row + own / OWN_TOKENS * ROW_THREADS + own_row;
    const uint slot = first_slot + own_token + own % OWN_TOKENS;
    if (row < p.rows && slot < end_slot) finish(matrix, row, slot, sums[0]);
    [[unroll]] for (uint i = 0; i < OWN - 1; ++i) sums[i] = sums[i + 1];
  }
}
