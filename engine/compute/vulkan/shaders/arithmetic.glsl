// Correctly rounded fma, division and square root, of which Vulkan promises none, and the functions
// that the CPU builds on them. Subnormal operands and results may count as zero; see constants.inc.
// VARIANT is Forms::variant() of forms.h.
#define NATIVE_FMA 0
#define DOUBLE_FMA 1
#define FMA_FORM (VARIANT % 3)

int exponent_of(float x) { return int(floatBitsToUint(x) >> 23 & 255u); }
uint significand_of(float x) { return floatBitsToUint(x) & 0x7FFFFFu | 0x800000u; }
uint sign_of(float x) { return floatBitsToUint(x) & 0x80000000u; }
bool is_normal(float x) { return uint(exponent_of(x) - 1) < 254u; }

// The float nearest to digits * 2^exponent, ties to even. An inexact `digits` has at least 26 bits,
// of which the lowest is set.
float nearest_float(uint sign, uint digits, int exponent) {
  const int top = findMSB(digits);
  digits <<= 31 - top;
  const uint significand = (digits >> 8) + uint((digits & 255u) + (digits >> 8 & 1u) > 128u);
  const int biased = exponent + top + 127;
  const uint bits = biased > 254 ? 0x7F800000u : (uint(biased - 1) << 23) + significand;
  return uintBitsToFloat(sign | (biased < 1 ? 0u : bits));
}

#if FMA_FORM == NATIVE_FMA

float fused(float a, float b, float c) {
  precise float result = fma(a, b, c);
  return result;
}

#elif FMA_FORM == DOUBLE_FMA

// The product is exact in f64. The sum is rounded to odd, so that narrowing it rounds once in all.
float fused(float a, float b, float c) {
  precise double product = double(a) * double(b);
  precise double sum = product + double(c);
  precise double from_c = sum - product;
  precise double lost = (product - (sum - from_c)) + (double(c) - from_c);
  uvec2 bits = unpackDouble2x32(sum);
  const uint inexact = uint(abs(lost) > 0);
  const uint too_large = inexact & (unpackDouble2x32(lost).y ^ bits.y) >> 31;
  bits.y -= uint(bits.x < too_large);
  bits.x = bits.x - too_large | inexact;
  return float(packDouble2x32(bits));
}

#else

// 64-bit numbers are (low, high). Bits that fall off set the lowest one.
uvec2 shifted_right(uvec2 x, int count) {
  if (count >= 32) x = uvec2(x.y | uint(x.x != 0), 0);
  const int rest = count >= 32 ? min(count - 32, 31) : count;
  const uint lost = x.x << 1 << 31 - rest;
  return uvec2(x.x >> rest | x.y << 1 << 31 - rest | uint(lost != 0), x.y >> rest);
}

uvec2 negated_if(bool negates, uvec2 x) { return negates ? uvec2(-x.x, ~x.y + uint(x.x == 0)) : x; }

float fused(float a, float b, float c) {
  // Both terms get their unit at bit 60.
  uvec2 product;
  umulExtended(significand_of(a) << 7, significand_of(b) << 7, product.y, product.x);
  const int product_exponent = exponent_of(a) + exponent_of(b) - 127;
  const int exponent = max(product_exponent, exponent_of(c));
  product = shifted_right(product, exponent - product_exponent);
  uvec2 sum = shifted_right(uvec2(0, significand_of(c) << 5), exponent - exponent_of(c));
  const uint sign = sign_of(a) ^ sign_of(b);
  sum = negated_if(sign != sign_of(c), sum) + product;
  sum.y += uint(sum.x < product.x);
  const uint flipped = sum.y & 0x80000000u;
  sum = negated_if(flipped != 0, sum);
  const int dropped = findMSB(sum.y) + 1;
  const uint digits = shifted_right(sum, dropped).x;
  const float exact = nearest_float(sign ^ flipped, digits | uint(digits == 0), exponent + dropped - 187);
  // With an operand that is zero or not finite, this rounds only once too.
  precise float simple = a * b + c;
  return !is_normal(a) || !is_normal(b) || !is_normal(c) ? simple : digits == 0 ? 0 : exact;
}

#endif

// The driver's quotient is a few ulps off at most, so its remainder fits 32 bits and corrects it.
float divided(float a, float b) {
  const uint dividend = significand_of(a) << 26;
  const uint divisor = significand_of(b);
  uint q = uint(float(significand_of(a)) / float(divisor) * 67108864.0);
  q += uint(int(floor(float(int(dividend - q * divisor)) / float(divisor))));
  const int rest = int(dividend - q * divisor);
  q += uint(rest >= int(divisor)) - uint(rest < 0);
  const float exact = nearest_float(sign_of(a) ^ sign_of(b), q << 1 | uint(dividend != q * divisor),
                                    exponent_of(a) - exponent_of(b) - 27);
  return is_normal(a) && is_normal(b) ? exact : a / b;
}

// Corrected in the same way.
float root(float a) {
  const int odd = exponent_of(a) & 1;
  const uint significand = significand_of(a) << odd;
  const uint square = significand << 26;
  uint q = uint(sqrt(float(significand)) * 8192.0);
  q += uint(int(floor(float(int(square - q * q)) / float(2 * q))));
  const int rest = int(square - q * q);
  q += uint(rest > int(2 * q)) - uint(rest < 0);
  const float exact = nearest_float(0, q << 1 | uint(square != q * q), (exponent_of(a) - odd - 178) / 2);
  return is_normal(a) && a > 0 ? exact : sqrt(a);
}

#define CONSTANT const
#include "compute/constants.inc"
#define exp exact_exp
#include "compute/elementwise.inc"

vec4 floored(vec4 x) { return vec4(floored(x.x), floored(x.y), floored(x.z), floored(x.w)); }

float fold(vec4 a, vec4 b, float sum) {
  return fused(a.w, b.w, fused(a.z, b.z, fused(a.y, b.y, fused(a.x, b.x, sum))));
}

float tree_sum(float lanes[16]) {
  [[unroll]] for (uint apart = 8; apart >= 1; apart /= 2) {
    [[unroll]] for (uint i = 0; i < 8; ++i) {
      if (i < apart) lanes[i] += lanes[i + apart];
    }
  }
  return lanes[0];
}
