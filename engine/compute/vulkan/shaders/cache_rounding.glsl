// Rounds four elements of a key or value to the cache's type. The includer's new_element() gives
// them, and its put_word() takes the result.

// to_f16() of half.h. Drivers may round either way, and hide an overflow.
uint nearest_half(float x) {
  const uint magnitude = floatBitsToUint(x) & 0x7FFFFFFFu;
  if (magnitude >= floatBitsToUint(65520.0)) report_fault(p.operation);
  precise float shifted = abs(x) + 0.5;
  const uint bits = magnitude < (127 - 14) << 23
                        ? floatBitsToUint(shifted) & 0x7FFu
                        : magnitude - ((127 - 15) << 23) + 0xFFFu + (magnitude >> 13 & 1u) >> 13;
  return sign_of(x) >> 16 | bits & 0x7FFFu;
}

float padded_element(bool is_value, uint i) { return i < HEAD_SIZE ? new_element(is_value, i) : 0; }

void store_quad(bool is_value, uint quad) {
  vec4 x;
  [[unroll]] for (uint i = 0; i < 4; ++i) x[i] = padded_element(is_value, 4 * quad + i);
  if (PER_WORD == 1) {
    [[unroll]] for (uint i = 0; i < 4; ++i) put_word(is_value, 4 * quad + i, floatBitsToUint(floored(x[i])));
  } else if (PER_WORD == 2) {
    put_word(is_value, 2 * quad, nearest_half(x.x) | nearest_half(x.y) << 16);
    put_word(is_value, 2 * quad + 1, nearest_half(x.z) | nearest_half(x.w) << 16);
  } else {
    float largest = 0;
    [[dont_unroll]] for (uint i = 0; i < 32; ++i) {
      largest = max(largest, abs(padded_element(is_value, quad / 8 * 32 + i)));
    }
    // As a file's Q8_0 is encoded: halves round away from zero.
    const float scale = divided(largest, 127);
    precise vec4 scaled = x * (scale < smallest_quantized ? 0 : divided(1, scale));
    put_word(is_value, quad, packed_bytes(ivec4(scaled + sign(scaled) * 0.49999997)));
    if (quad % 8 == 0) put_word(is_value, CODE_WORDS + quad / 8, floatBitsToUint(widened(nearest_half(scale)).x));
  }
}
