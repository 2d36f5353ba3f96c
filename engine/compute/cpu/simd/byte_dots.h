#pragma once

#include "compute/cpu/simd/common.h"

// For instruction sets that add four products of bytes to a lane in one step. They define
// add_byte_products(), and whether it takes its codes as signed.
namespace plumb::cpu::SIMD_NAMESPACE {

// The exact sum of step * code * activation, over groups of `Quads` times four of them in each
// lane.
template <int LargestCode, size_t Quads>
struct GroupDot {
  // Where codes are taken as signed, 8-bit ones have their zero point of 128 subtracted first.
  static constexpr int cost_class = codes_are_signed && LargestCode < 128 ? 127 : 255;
  static constexpr bool keeps_zero = !codes_are_signed || LargestCode < 128;

  Ints total = splat(0);
  Ints group;

  static SIMD_INLINE Ints factor_for(Ints step) { return step; }
  static SIMD_INLINE Ints taken(Ints codes) {
    return keeps_zero ? codes : codes ^ splat(static_cast<int32_t>(0x80808080));
  }
  SIMD_INLINE void add(size_t k, Ints codes, Ints activations, Ints factor) {
    if (k == 0) group = splat(0);
    add_byte_products(group, taken(codes), activations);
    if (k == Quads - 1) total = total + group * factor;
  }
};

// The exact sum of (code - Zero) * activation over `Quads` times four activations. `bias` is
// theirs, as in ActivationBlock.
template <int Zero, int LargestCode, size_t Quads>
struct BlockDot {
  using Group = GroupDot<LargestCode, 1>;
  Ints dot;

  SIMD_INLINE void start(Ints bias) {
    dot = Zero == 0 || !Group::keeps_zero ? splat(0) : bias;
    if constexpr (Zero % 128 != 0) dot = dot >> (7 - __builtin_ctz(Zero));
  }
  SIMD_INLINE void add(size_t /*k*/, Ints codes, Ints activations) {
    add_byte_products(dot, Group::taken(codes), activations);
  }
  SIMD_INLINE Ints total(Ints /*bias*/) const { return dot; }
};

}  // namespace plumb::cpu::SIMD_NAMESPACE
