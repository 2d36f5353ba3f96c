// A matrix times many tokens. A workgroup has a tile of rows and tokens, and goes through the columns
// by way of shared memory.
layout(constant_id = 12) const uint OWN_ROWS = 4;
layout(constant_id = 13) const uint OWN_TOKENS = 4;

const uint OWN = OWN_ROWS * OWN_TOKENS;

uint matrix;
uint first_row;
uint first_slot;
uint end_slot;

// Returns whether the tile has any token.
bool start_tile() {
  const uint expert = p.first_expert + gl_WorkGroupID.z;
  const uvec2 slots = p.routing == UNROUTED || p.routing == BY_HEADS ? uvec2(expert, expert + 1) * p.tokens
                                                                     : routes[expert].xy;
  part = p.parts[0];
  matrix = part.start + gl_WorkGroupID.z * p.expert_words;
  first_row = gl_WorkGroupID.y * ROWS;
  first_slot = slots.x + gl_WorkGroupID.x * TOKENS;
  end_slot = slots.y;
  return first_slot < end_slot;
}

// Past the last token it repeats that.
uint tile_input(uint token) { return input_for(min(first_slot + token, end_slot - 1)); }

void finish_in_tile(uint row, uint token, float sum) {
  row += first_row;
  const uint slot = first_slot + token;
  if (row < part.rows && slot < end_slot) finish(output_at(row, slot), biased(matrix, row, sum), 0);
}
