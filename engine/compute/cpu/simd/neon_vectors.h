#pragma once

#include <arm_neon.h>

#include "compute/cpu/simd/common.h"

// NEON: a vector is four registers.
namespace plumb::cpu::SIMD_NAMESPACE {

// Tiles that fill the 32 registers.
constexpr size_t float_accumulators = 6;
constexpr size_t streamed_tokens = 2;
constexpr size_t block_tile_panels = 1;
constexpr size_t block_tile_tokens = 3;
constexpr bool wide_codes_cost_more = true;
constexpr bool codes_are_signed = true;

struct Floats {
  float32x4_t v[4];
};
struct Ints {
  int32x4_t v[4];
};

// The expression for each register `i` of a vector.
#define AT(n, ...) [&](const size_t i) __attribute__((always_inline)) { return __VA_ARGS__; }(n)
#define EACH(...)                                                                    \
  {                                                                                  \
    {                                                                                \
      AT(0, __VA_ARGS__), AT(1, __VA_ARGS__), AT(2, __VA_ARGS__), AT(3, __VA_ARGS__) \
    }                                                                                \
  }

template <class Register>
SIMD_INLINE Register nth(const void* at, size_t index) {
  return read<Register>(static_cast<const std::byte*>(at) + index * sizeof(Register));
}
template <class Register>
SIMD_INLINE void put(void* at, size_t index, Register x) {
  __builtin_memcpy(static_cast<std::byte*>(at) + index * sizeof(x), &x, sizeof(x));
}
SIMD_INLINE int8x16_t bytes_in(int32x4_t x) { return vreinterpretq_s8_s32(x); }
SIMD_INLINE int16x8_t words_in(int32x4_t x) { return vreinterpretq_s16_s32(x); }

SIMD_INLINE Floats splat(float x) {
  const float32x4_t all = vdupq_n_f32(x);
  return {{all, all, all, all}};
}
SIMD_INLINE Floats load_floats(const void* at) { return EACH(nth<float32x4_t>(at, i)); }
SIMD_INLINE Floats load_f16(const void* at) { return EACH(vcvt_f32_f16(nth<float16x4_t>(at, i))); }
// In an f16's places, a code is worth 2^-8 of its value. Only NaN carries into the exponent's top
// bit.
SIMD_INLINE Floats load_e4m3(const void* at) {
  uint16x8_t halves[2];
  UNROLLED for (size_t half = 0; half < 2; ++half) {
    const uint16x8_t moved = vreinterpretq_u16_s16(vshll_n_s8(nth<int8x8_t>(at, half), 7));
    const uint16x8_t bits = moved & vdupq_n_u16(0xBF80);
    halves[half] = bits | (vaddq_u16(bits, vdupq_n_u16(0x80)) & vdupq_n_u16(0x4000));
  }
  return EACH(vmulq_n_f32(vcvt_f32_f16(nth<float16x4_t>(halves, i)), 256));
}
SIMD_INLINE Floats splat_f16(uint16_t half) {
  return splat(static_cast<float>(read<__fp16>(&half)));
}
SIMD_INLINE void store(void* at, Floats x) {
  UNROLLED for (size_t i = 0; i < 4; ++i) put(at, i, x.v[i]);
}
SIMD_INLINE void store_f16(void* at, Floats x) {
  UNROLLED for (size_t i = 0; i < 4; ++i) put(at, i, vcvt_f16_f32(x.v[i]));
}

SIMD_INLINE Floats operator+(Floats a, Floats b) { return EACH(a.v[i] + b.v[i]); }
SIMD_INLINE Floats operator-(Floats a, Floats b) { return EACH(a.v[i] - b.v[i]); }
SIMD_INLINE Floats operator*(Floats a, Floats b) { return EACH(a.v[i] * b.v[i]); }
SIMD_INLINE Floats operator/(Floats a, Floats b) { return EACH(a.v[i] / b.v[i]); }
SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return EACH(vfmaq_f32(c.v[i], a.v[i], b.v[i]));
}
// Both give `b` if it is NaN.
SIMD_INLINE Floats min(Floats a, Floats b) { return EACH(vminq_f32(a.v[i], b.v[i])); }
SIMD_INLINE Floats max(Floats a, Floats b) { return EACH(vmaxq_f32(a.v[i], b.v[i])); }
SIMD_INLINE Floats zero_where_less(Floats a, Floats b, Floats otherwise) {
  return EACH(vbslq_f32(vcltq_f32(a.v[i], b.v[i]), vdupq_n_f32(0), otherwise.v[i]));
}

SIMD_INLINE Ints splat(int32_t x) {
  const int32x4_t all = vdupq_n_s32(x);
  return {{all, all, all, all}};
}
SIMD_INLINE Ints load_ints(const void* at) { return EACH(nth<int32x4_t>(at, i)); }
SIMD_INLINE Ints load_u16(const void* at) {
  return EACH(vreinterpretq_s32_u32(vmovl_u16(nth<uint16x4_t>(at, i))));
}
SIMD_INLINE Ints widened(int16x8_t low, int16x8_t high) {
  return {{vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)),
           vmovl_high_s16(high)}};
}
SIMD_INLINE Ints load_u8(const void* at) {
  const auto bytes = read<uint8x16_t>(at);
  return widened(vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))),
                 vreinterpretq_s16_u16(vmovl_high_u8(bytes)));
}
SIMD_INLINE Ints load_i8(const void* at) {
  const auto bytes = read<int8x16_t>(at);
  return widened(vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes));
}
SIMD_INLINE void store(void* at, Ints x) {
  UNROLLED for (size_t i = 0; i < 4; ++i) put(at, i, x.v[i]);
}
SIMD_INLINE void store_i8(void* at, Ints x) {
  put(at, 0,
      vuzp1q_s8(vreinterpretq_s8_s16(vuzp1q_s16(words_in(x.v[0]), words_in(x.v[1]))),
                vreinterpretq_s8_s16(vuzp1q_s16(words_in(x.v[2]), words_in(x.v[3])))));
}

// Sums and products wrap around, as on x86.
#define WRAPPING(a, op, b) \
  vreinterpretq_s32_u32(vreinterpretq_u32_s32(a) op vreinterpretq_u32_s32(b))
SIMD_INLINE Ints operator+(Ints a, Ints b) { return EACH(WRAPPING(a.v[i], +, b.v[i])); }
SIMD_INLINE Ints operator-(Ints a, Ints b) { return EACH(a.v[i] - b.v[i]); }
SIMD_INLINE Ints operator&(Ints a, Ints b) { return EACH(a.v[i] & b.v[i]); }
SIMD_INLINE Ints operator*(Ints a, Ints b) { return EACH(WRAPPING(a.v[i], *, b.v[i])); }
SIMD_INLINE Ints operator|(Ints a, Ints b) { return EACH(a.v[i] | b.v[i]); }
SIMD_INLINE Ints operator^(Ints a, Ints b) { return EACH(a.v[i] ^ b.v[i]); }
SIMD_INLINE Ints operator<<(Ints a, int bits) { return EACH(a.v[i] << bits); }
SIMD_INLINE Ints operator>>(Ints a, int bits) { return EACH(a.v[i] >> bits); }
SIMD_INLINE Ints max(Ints a, Ints b) { return EACH(vmaxq_s32(a.v[i], b.v[i])); }

SIMD_INLINE Floats to_floats(Ints x) { return EACH(vcvtq_f32_s32(x.v[i])); }
SIMD_INLINE Ints round_to_ints(Floats x) { return EACH(vcvtnq_s32_f32(x.v[i])); }
SIMD_INLINE Ints bits_of(Floats x) { return EACH(vreinterpretq_s32_f32(x.v[i])); }
SIMD_INLINE Floats from_bits(Ints x) { return EACH(vreinterpretq_f32_s32(x.v[i])); }

SIMD_INLINE float tree_sum(Floats x) {
  const float32x4_t four = (x.v[0] + x.v[2]) + (x.v[1] + x.v[3]);
  return vpadds_f32(vget_low_f32(four) + vget_high_f32(four));
}
SIMD_INLINE float largest(Floats x) {
  return vmaxvq_f32(vmaxq_f32(vmaxq_f32(x.v[0], x.v[1]), vmaxq_f32(x.v[2], x.v[3])));
}
SIMD_INLINE int32_t sum(Ints x) {
  return vaddvq_s32(WRAPPING(WRAPPING(x.v[0], +, x.v[1]), +, WRAPPING(x.v[2], +, x.v[3])));
}
SIMD_INLINE int32_t largest(Ints x) {
  return vmaxvq_s32(vmaxq_s32(vmaxq_s32(x.v[0], x.v[1]), vmaxq_s32(x.v[2], x.v[3])));
}

// The two products of the 16-bit halves of each lane, added.
SIMD_INLINE int32x4_t word_products(int16x8_t a, int16x8_t b) {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
SIMD_INLINE Ints word_products(Ints a, Ints b) {
  return EACH(word_products(words_in(a.v[i]), words_in(b.v[i])));
}
// table[index] + offset, for each byte.
SIMD_INLINE Ints look_up(const int8_t (&table)[16], int offset, Ints indices) {
  const uint8x16_t values = read<uint8x16_t>(table) + vdupq_n_u8(static_cast<uint8_t>(offset));
  return EACH(vreinterpretq_s32_u8(vqtbl1q_u8(values, vreinterpretq_u8_s32(indices.v[i]))));
}

// table[index], for each 16-bit half.
template <size_t Count>
SIMD_INLINE Ints look_up_halves(const uint16_t* table, Ints indices) {
  uint16_t halves[2 * lanes];
  store(halves, indices);
  UNROLLED for (size_t i = 0; i < 2 * lanes; ++i) halves[i] = table[halves[i]];
  return load_ints(halves);
}

// Sets bit 3 of byte j of each lane, if that lane of `bits` has bit first + j. 4 divides `first`.
SIMD_INLINE Ints with_eights(Ints x, Ints bits, size_t first) {
  // The product holds four copies of the nibble, seven bits apart.
  const Ints nibble = bits >> static_cast<int>(first) & splat(15);
  return x | (nibble * splat(0x00204081 << 3) & splat(0x08080808));
}

SIMD_INLINE int32x4_t add_byte_products(int32x4_t sum, int8x16_t a, int8x16_t b) {
#ifdef __ARM_FEATURE_DOTPROD
  return vdotq_s32(sum, a, b);
#else
  // An activation is never -128, so two products fit 16 bits.
  return vpadalq_s16(sum,
                     vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#endif
}
SIMD_INLINE void add_byte_products(Ints& sum, Ints codes, Ints activations) {
  sum = EACH(add_byte_products(sum.v[i], bytes_in(codes.v[i]), bytes_in(activations.v[i])));
}

#undef WRAPPING
#undef EACH
#undef AT

}  // namespace plumb::cpu::SIMD_NAMESPACE

#include "compute/cpu/simd/byte_dots.h"
