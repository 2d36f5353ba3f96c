#version 450
// A matrix times one token. A thread has one partial sum of a row in each of PANELS panels, so a
// workgroup reads one contiguous stretch of each.
#include "product.glsl"

layout(constant_id = 8) const uint PANELS = 1;
layout(local_size_x = 128) in;  // PANEL_ROWS * PARTIALS

shared float partial_sums[PANELS * 128];

void main() {
  const uint slot = gl_WorkGroupID.y;
  const uint expert = p.routing == UNROUTED ? 0 : routes[p.experts + slot].y - p.first_expert;
  if (expert >= p.bound_experts) return;
  const uint matrix = expert * p.expert_words;
  const uint thread = gl_LocalInvocationID.x;
  const uint first_panel = gl_WorkGroupID.x * PANELS;
  const uint last_panel = (p.rows - 1) / PANEL_ROWS;
  const uint token = input_for(slot);

  float sums[PANELS];
  [[unroll]] for (uint i = 0; i < PANELS; ++i) sums[i] = 0;
  [[dont_unroll]] for (uint index = thread / PANEL_ROWS; index < p.runs; index += PARTIALS) {
    vec4 x[8];
    [[unroll]] for (uint j = 0; j < 8; ++j) x[j] = inputs[token + 8 * index + j];
    [[unroll]] for (uint i = 0; i < PANELS; ++i) {
      const uint panel = matrix + min(first_panel + i, last_panel) * p.panel_words;
      const Run run = load_run(panel, thread % PANEL_ROWS, index, p.runs);
      [[unroll]] for (uint j = 0; j < 8; ++j) sums[i] = fold(four_weights(run, j), x[j], sums[i]);
    }
  }
  [[unroll]] for (uint i = 0; i < PANELS; ++i) partial_sums[128 * i + thread] = sums[i];
  barrier();

  // A loop, so that the threads that have no row skip it even where both arms of an `if` are run.
  [[dont_unroll]] for (uint own = thread; own < PANELS * PANEL_ROWS; own += 128) {
    const uint row = first_panel * PANEL_ROWS + own;
    if (row >= p.rows) break;
    precise float sum = 0;
    [[unroll]] for (uint i = 0; i < PARTIALS; ++i) {
      sum += partial_sums[own / PANEL_ROWS * 128 + i * PANEL_ROWS + own % PANEL_ROWS];
    }
    finish(matrix, row, slot, sum);
  }
}
