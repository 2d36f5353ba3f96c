// definition::sum_of_squares of what the includer's input_quad() gives, by the whole workgroup.
shared float block_squares[THREADS];

float sum_of_squares(uint from, uint size) {
  const uint blocks = (size + 31) / 32;
  float total = 0;
  [[dont_unroll]] for (uint first = 0; first < blocks; first += THREADS) {
    const uint block = first + gl_LocalInvocationID.x;
    float own = 0;
    if (block < blocks) {
      float lanes[16];
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        const vec4 low = floored(input_quad(from, 8 * block + j, size));
        const vec4 high = floored(input_quad(from, 8 * block + j + 4, size));
        [[unroll]] for (uint i = 0; i < 4; ++i) lanes[4 * j + i] = fused(high[i], high[i], low[i] * low[i]);
      }
      own = tree_sum(lanes);
    }
    block_squares[gl_LocalInvocationID.x] = own;
    barrier();
    [[dont_unroll]] for (uint i = 0; i < min(THREADS, blocks - first); i += 8) {
      [[unroll]] for (uint k = 0; k < 8; ++k) total += block_squares[i + k];
    }
    barrier();
  }
  return checked(total, p.operation);
}

float inverse_rms(float squares, uint size, float epsilon) {
  return divided(1, root(divided(squares, float(size)) + epsilon));
}
