// AVX2 with FMA and F16C.

#define SIMD_NAMESPACE avx2

#include "compute/cpu/simd/avx2_vectors.h"

namespace plumb::cpu::avx2 {

// Tiles that fill the 16 registers.
constexpr size_t float_accumulators = 6;
constexpr size_t streamed_tokens = 4;
constexpr size_t block_tile_panels = 1;
constexpr size_t block_tile_tokens = 4;
constexpr bool wide_codes_cost_more = true;

SIMD_INLINE Ints pair_products(Ints unsigned_bytes, Ints signed_bytes) {
  return BOTH(_mm256_maddubs_epi16, unsigned_bytes, signed_bytes);
}

// Makes the compiler finish a sum here. It would rather regroup the additions, and spill.
SIMD_INLINE void settle(Ints& x) { asm("" : "+x"(x.low), "+x"(x.high)); }

// The exact sum of step * code * activation, over groups of `Quads` times four of them in each
// lane. Products are added in 16 bits for as long as they fit, and widened as they meet their step.
template <int LargestCode, size_t Quads>
struct GroupDot {
  // LargestCode rounded up to 2^n - 1, so that like types share a kernel.
  static constexpr int cost_class =
      LargestCode < 16 ? 15 : (2 << (31 - __builtin_clz(LargestCode))) - 1;
  // Two products of unsigned 8-bit codes could overflow, so their zero point of 128 is subtracted
  // first, and their signs move to the activations.
  static constexpr bool keeps_zero = cost_class < 255;
  static constexpr size_t run = !keeps_zero                      ? 1
                                : 128 / (cost_class + 1) < Quads ? 128 / (cost_class + 1)
                                                                 : Quads;
  static_assert(!keeps_zero || run * cost_class * 127 * 2 <= INT16_MAX);

  Ints total = splat(0);
  Ints words;

  static SIMD_INLINE Ints factor_for(Ints step) {
    const Ints low_word_twice = splat(0x01000100) + lane_starts();
    return BOTH(_mm256_shuffle_epi8, step, low_word_twice);
  }
  SIMD_INLINE void add(size_t k, Ints codes, Ints activations, Ints factor) {
    if constexpr (!keeps_zero) {
      const Ints weights = codes ^ splat(static_cast<int32_t>(0x80808080));
      codes = {_mm256_abs_epi8(weights.low), _mm256_abs_epi8(weights.high)};
      activations = BOTH(_mm256_sign_epi8, activations, weights);
    }
    const Ints products = pair_products(codes, activations);
    words = k % run == 0 ? products : Ints BOTH(_mm256_add_epi16, words, products);
    if constexpr (run > 1) settle(words);
    if (k % run != run - 1) return;
    total = total + word_products(words, factor);
    if constexpr (run < Quads) settle(total);
  }
};

// The exact sum of (code - Zero) * activation over `Quads` times four activations. `bias` is
// theirs, as in ActivationBlock.
template <int Zero, int LargestCode, size_t Quads>
struct BlockDot {
  using Dot = GroupDot<LargestCode, Quads>;
  Dot dot;

  SIMD_INLINE void start(Ints /*bias*/) {}
  SIMD_INLINE void add(size_t k, Ints codes, Ints activations) {
    dot.add(k, codes, activations, splat(0x00010001));
  }
  SIMD_INLINE Ints total(Ints bias) const {
    if constexpr (Zero != 0 && Dot::keeps_zero)
      return dot.total + (bias >> (7 - __builtin_ctz(Zero)));
    return dot.total;
  }
};

}  // namespace plumb::cpu::avx2

#include "compute/cpu/simd/kernel_set.h"

const plumb::cpu::KernelSet plumb::cpu::avx2_kernels = avx2::kernel_set;
