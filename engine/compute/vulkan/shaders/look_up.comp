#version 450
// A row of the embedding for each token; a thread has one run.
#include "common.glsl"
#include "arithmetic.glsl"
#include "weights.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Parameters {
  uint operation;
  uint first_row;
  uint rows;
  uint runs;
  uint panel_words;
  uint out_stride;
  float scale;
} p;

layout(std430, binding = 2) readonly buffer Ids { uint ids[]; };
layout(std430, binding = 3) writeonly buffer Out { vec4 outputs[]; };

void main() {
  const uint index = gl_GlobalInvocationID.x;
  const uint token = gl_WorkGroupID.y;
  const uint row = ids[token] - p.first_row;
  if (row >= p.rows || index >= p.runs) return;
  const Run run = load_run(0, p.rows, p.runs, p.panel_words, row, index);
  [[unroll]] for (uint j = 0; j < 8; ++j) {
    precise vec4 values = four_weights(run, j) * p.scale;
    checked(values.x + values.y + values.z + values.w, p.operation);
    outputs[token * (p.out_stride / 4) + 8 * index + j] = values;
  }
}
