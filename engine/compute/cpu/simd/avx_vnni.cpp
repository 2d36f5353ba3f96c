// AVX2 with the byte products of AVX-VNNI, as in Intel's cores since Alder Lake.

// The tests compile this file once more, with AVX-512's encoding of that one instruction.
#ifndef SIMD_NAMESPACE
#define SIMD_NAMESPACE avx_vnni
#define SIMD_KERNELS avx_vnni_kernels
#define SIMD_ENCODING "vex"
#endif

#include "compute/cpu/simd/avx2_vectors.h"

namespace plumb::cpu::SIMD_NAMESPACE {

// Tiles that fill the 16 registers.
constexpr size_t float_accumulators = 6;
constexpr size_t streamed_tokens = 4;
constexpr size_t block_tile_panels = 1;
constexpr size_t block_tile_tokens = 5;
constexpr bool wide_codes_cost_more = false;
constexpr bool codes_are_signed = false;

SIMD_INLINE void add_byte_products(Ints& sum, Ints codes, Ints activations) {
  asm("%{" SIMD_ENCODING "%} vpdpbusd %2, %1, %0"
      : "+x"(sum.low)
      : "x"(codes.low), "x"(activations.low));
  asm("%{" SIMD_ENCODING "%} vpdpbusd %2, %1, %0"
      : "+x"(sum.high)
      : "x"(codes.high), "x"(activations.high));
}

}  // namespace plumb::cpu::SIMD_NAMESPACE

#include "compute/cpu/simd/byte_dots.h"
// Included last: the kernels need BlockDot and GroupDot.
#include "compute/cpu/simd/kernel_set.h"

namespace plumb::cpu {
extern const KernelSet SIMD_KERNELS = SIMD_NAMESPACE::kernel_set;
}  // namespace plumb::cpu
