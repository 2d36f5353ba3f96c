// definition::sum_of_squares of `inputs`, by a whole workgroup of 128 threads.
shared float block_squares[128];

float sum_of_squares(uint from, uint size) {
  const uint thread = gl_LocalInvocationID.x;
  float total = 0;
  [[dont_unroll]] for (uint first = 0; first < size; first += 32 * 128) {
    const uint blocks = min(128, (size - first + 31) / 32);
    [[dont_unroll]] for (uint block = thread; block < blocks; block += 128) {
      float lanes[16];
      [[unroll]] for (uint i = 0; i < 16; ++i) {
        const uint at = first + 32 * block + i;
        const float low = at < size ? floored(inputs[from + at]) : 0;
        const float high = at + 16 < size ? floored(inputs[from + at + 16]) : 0;
        lanes[i] = fused(high, high, low * low);
      }
      block_squares[block] = tree_sum(lanes);
    }
    barrier();
    [[dont_unroll]] for (uint block = 0; block < blocks; ++block) total += block_squares[block];
    barrier();
  }
  return checked(total, p.operation);
}

float inverse_rms(float squares, uint size, float epsilon) {
  return divided(1, root(divided(squares, float(size)) + epsilon));
}
