#version 450
// A matrix times one token of floats. A row is one chain of fmas, so it has one thread.
#include "product.glsl"

layout(local_size_x = 32) in;

void main() {
  const uint slot = gl_WorkGroupID.y;
  const uint row = gl_GlobalInvocationID.x;
  const uint matrix = matrix_for(slot);
  if (matrix == ~0u || row >= p.rows) return;
  const uint token = input_for(slot);
  float sum = 0;
  [[dont_unroll]] for (uint index = 0; index < p.runs; ++index) {
    const Run run = run_of(matrix, row, index);
    [[unroll]] for (uint j = 0; j < 8; ++j) {
      sum = fold(four_weights(run, j), floored(uintBitsToFloat(inputs[token + 8 * index + j])), sum);
    }
  }
  finish(matrix, row, slot, sum);
}
