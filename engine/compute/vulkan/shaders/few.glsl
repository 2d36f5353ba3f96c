// Up to three matrices times a few tokens. A row has SLICES threads, which share out its columns to
// load them, and its tokens to add their terms in order.
layout(std430, binding = 5) writeonly buffer SecondOut { float second_outputs[]; };
layout(std430, binding = 6) writeonly buffer ThirdOut { float third_outputs[]; };

const uint SLICES = THREADS / ROWS;
const uint OWN = (TOKENS + SLICES - 1) / SLICES;

shared float results[TOKENS * ROWS];

uint part_index;
uint expert_start;
uint first_row;
uint first_slot;
uint lane;  // With gates, those are the second half of the lanes.
uint slice;
uint own_matrix;
uint own_row;
float sums[OWN];  // Of the tokens `slice`, `slice + SLICES` and so on.

uint rows_in_group() { return p.is_gated != 0 ? ROWS / 2 : ROWS; }
uint slots_in_group() { return TOKENS == 1 ? 1 : min(TOKENS, p.tokens - first_slot); }

// Past the last token it repeats that.
uint input_of_token(uint token) { return input_for(first_slot + min(token, slots_in_group() - 1)); }

// Returns whether the workgroup's expert is bound.
bool start_rows() {
  part = p.parts[0];
  part_index = 0;
  first_row = gl_WorkGroupID.x * rows_in_group();
  [[unroll]] for (uint next = 1; next < 3; ++next) {
    if (first_row < part.rows) continue;
    first_row -= (part.rows + ROWS - 1) / ROWS * ROWS;
    part = p.parts[next];
    part_index = next;
  }
  first_slot = gl_WorkGroupID.y * TOKENS;
  const uint expert = p.routing == UNROUTED   ? 0
                      : p.routing == BY_HEADS ? first_slot / p.tokens - p.first_expert
                                              : routes[p.experts + first_slot].y - p.first_expert;
  expert_start = expert * p.expert_words;
  lane = gl_LocalInvocationID.x % ROWS;
  slice = SLICES == 1 ? 0 : gl_LocalInvocationID.x / ROWS;
  const bool is_gate = lane >= rows_in_group();
  own_matrix = expert_start + (is_gate ? p.parts[1].start : part.start);
  own_row = first_row + (is_gate ? lane - ROWS / 2 : lane);
  [[unroll]] for (uint k = 0; k < OWN; ++k) sums[k] = 0;
  return expert < p.bound_experts;
}

void finish_rows() {
  [[unroll]] for (uint k = 0; k < OWN; ++k) {
    const uint token = slice + k * SLICES;
    if (token < TOKENS) results[token * ROWS + lane] = biased(own_matrix, min(own_row, part.rows - 1), sums[k]);
  }
  barrier();
  if (lane >= rows_in_group() || own_row >= part.rows) return;
  [[dont_unroll]] for (uint token = slice; token < slots_in_group(); token += SLICES) {
    const uint at = output_at(own_row, first_slot + token);
    const float value = results[token * ROWS + lane];
    if (part_index == 0) finish(at, value, results[token * ROWS + (lane + ROWS / 2) % ROWS]);
    if (part_index == 1) second_outputs[at] = checked(value, p.operation + 1);
    if (part_index == 2) third_outputs[at] = checked(value, p.operation + 2);
  }
}
