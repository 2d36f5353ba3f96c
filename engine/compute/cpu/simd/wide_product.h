#pragma once

#include "compute/cpu/simd/block_product.h"

// definition::accumulate on WideActivationBlocks: the integer sums run over 256 elements.
namespace plumb::cpu::SIMD_NAMESPACE {

SIMD_INLINE Ints word_pair(Ints low, Ints high) { return (low & splat(0xFFFF)) | high << 16; }

// What the inner loops read of a wide codec, beside its codes and scales. Pair p is of the groups
// 2p and 2p + 1, in the halves of each lane.
template <class C>
struct GroupFactors {
  static constexpr size_t groups = C::elements / C::group;
  using Dot = GroupDot<C::largest_code, C::group / 4>;
  static constexpr bool has_offsets = C::zero != 0 && Dot::keeps_zero;

  static SIMD_INLINE Ints factor(Block b, size_t g) {
    if constexpr (requires { C::stored_factor(b, g); }) {
      return C::stored_factor(b, g);
    } else {
      return Dot::factor_for(C::step(b, g));
    }
  }
  // The group scales times the zero point, to be subtracted from the dot product.
  static SIMD_INLINE Ints offset_pair(Block b, size_t p) {
    if constexpr (requires { C::stored_offsets(b, p); }) {
      return C::stored_offsets(b, p);
    } else {
      constexpr int shift = __builtin_ctz(C::zero);
      return word_pair(C::step(b, 2 * p) << shift, C::step(b, 2 * p + 1) << shift);
    }
  }
  static SIMD_INLINE Ints min_pair(Block b, size_t p) {
    if constexpr (requires { C::stored_mins(b, p); }) {
      return C::stored_mins(b, p);
    } else {
      return C::min(b, 2 * p) | C::min(b, 2 * p + 1) << 16;
    }
  }
};

// A byte for each code, and all else ready for use. `Zero` only says whether there is a zero point.
template <size_t Group, int Zero, int LargestCode, bool HasMins>
struct UnpackedWide : Codec<256, 256 + 256 / Group * 6 + 8, Zero, LargestCode> {
  static_assert(Zero == 0 || !HasMins, "offsets and mins share their place");
  static constexpr size_t group = Group;
  static constexpr bool has_mins = HasMins;
  static constexpr size_t pairs_at = 256 + 256 / Group * 4;
  static constexpr size_t scales_at = UnpackedWide::block_bytes - 8;

  static SIMD_INLINE Ints quad(Block b, size_t k) { return word_at(b, k * 4); }
  static SIMD_INLINE Ints stored_factor(Block b, size_t g) { return word_at(b, 256 + g * 4); }
  static SIMD_INLINE Ints stored_offsets(Block b, size_t p) { return word_at(b, pairs_at + p * 4); }
  static SIMD_INLINE Ints stored_mins(Block b, size_t p) { return word_at(b, pairs_at + p * 4); }
  static SIMD_INLINE Floats scale(Block b) { return load_floats(b + scales_at * lanes); }
  static SIMD_INLINE Floats min_scale(Block b) { return load_floats(b + (scales_at + 4) * lanes); }

  template <class From>
  static SIMD_INLINE void unpack(Block from, std::byte* to) {
    using Factors = GroupFactors<From>;
    if constexpr (Indexed<From>) {
      NOT_UNROLLED for (size_t run = 0; run < 8; ++run) {
        UNROLLED for (size_t line = 0; line * 32 < From::block_bytes; ++line)
            prefetch(from + prefetch_distance + 2 * run * From::block_bytes + 64 * line);
        const Sixteen codes[] = {From::sixteen(from, 2 * run), From::sixteen(from, 2 * run + 1)};
        UNROLLED for (size_t k = 0; k < 8; ++k)
            store(to + (8 * run + k) * 4 * lanes, codes[k / 4].quads[k % 4]);
      }
    } else {
      UNROLLED for (size_t k = 0; k < 64; ++k) {
        if (k % 4 == 0) fetch_ahead<From>(from, k / 4, 16);
        store(to + k * 4 * lanes, From::quad(from, k));
      }
    }
    UNROLLED for (size_t g = 0; g < Factors::groups; ++g) {
      store(to + (256 + g * 4) * lanes, Factors::factor(from, g));
    }
    UNROLLED for (size_t p = 0; p < Factors::groups / 2; ++p) {
      std::byte* pair = to + (pairs_at + p * 4) * lanes;
      if constexpr (Factors::has_offsets) store(pair, Factors::offset_pair(from, p));
      if constexpr (HasMins) store(pair, Factors::min_pair(from, p));
    }
    store(to + scales_at * lanes, From::scale(from));
    if constexpr (HasMins) store(to + (scales_at + 4) * lanes, From::min_scale(from));
  }
};

template <class C>
struct WideBlocks {
  using Activations = WideActivationBlock;
  using Factors = GroupFactors<C>;
  using Dot = typename Factors::Dot;
  using ForManyTokens = UnpackedWide<C::group, int{C::zero != 0}, Dot::cost_class, C::has_mins>;

  template <size_t Tokens, size_t Panels, bool FromMemory>
  static SIMD_INLINE void add_block(const TilePlace<Activations>& at,
                                    Floats (&sums)[Tokens][Panels]) {
    Dot dots[Tokens][Panels];
    if constexpr (FromMemory && requires { C::nibble_period; }) {
      add_periods(at, dots);
    } else if constexpr (FromMemory) {  // Where a packed group lies has to be known when compiling.
      UNROLLED for (size_t g = 0; g < Factors::groups; ++g) {
        at.ahead.template fetch<C::block_bytes * lanes>(g, Factors::groups);
        add_group(at, g, dots);
      }
    } else {
      NOT_UNROLLED for (size_t g = 0; g < Factors::groups; ++g) add_group(at, g, dots);
    }
    UNROLLED for (size_t i = 0; i < Panels; ++i) {
      UNROLLED for (size_t t = 0; t < Tokens; ++t) {
        sums[t][i] =
            fma(splat(at.x(t).scale), scaled(at.panel(i), at.x(t), dots[t][i].total), sums[t][i]);
      }
    }
  }

  // Where the packing of nibbles repeats, a short loop streams faster than an unrolled block.
  template <size_t Tokens, size_t Panels>
  static SIMD_INLINE void add_periods(const TilePlace<Activations>& at,
                                      Dot (&dots)[Tokens][Panels]) {
    constexpr size_t periods = C::elements / C::nibble_period;
    constexpr size_t groups = C::nibble_period / C::group;
    constexpr size_t share = C::block_bytes * lanes / periods;
    Ints factors[Factors::groups][Panels];
    UNROLLED for (size_t g = 0; g < Factors::groups; ++g) {
      UNROLLED for (size_t i = 0; i < Panels; ++i) factors[g][i] = Factors::factor(at.panel(i), g);
    }
    TilePlace<Activations> moved = at;
    NOT_UNROLLED for (size_t p = 0; p < periods; ++p) {
      moved.ahead.template fetch<share>();
      moved.ahead.first += share * moved.ahead.step / 64;
      UNROLLED for (size_t g = 0; g < groups; ++g)
          add_codes(moved, g, p * groups + g, factors[p * groups + g], dots);
      moved.weights += C::nibble_period / 2 * lanes;
    }
  }

  template <size_t Tokens, size_t Panels>
  static SIMD_INLINE void add_group(const TilePlace<Activations>& at, size_t g,
                                    Dot (&dots)[Tokens][Panels]) {
    Ints factors[Panels];
    UNROLLED for (size_t i = 0; i < Panels; ++i) factors[i] = Factors::factor(at.panel(i), g);
    add_codes(at, g, g, factors, dots);
  }

  // The weights' group `g` times the activations' group `x_group`.
  template <size_t Tokens, size_t Panels>
  static SIMD_INLINE void add_codes(const TilePlace<Activations>& at, size_t g, size_t x_group,
                                    const Ints (&factors)[Panels], Dot (&dots)[Tokens][Panels]) {
    constexpr size_t quads = C::group / 4;
    UNROLLED for (size_t k = 0; k < quads; ++k) {
      Ints codes[Panels];
      UNROLLED for (size_t i = 0; i < Panels; ++i) codes[i] = C::quad(at.panel(i), g * quads + k);
      UNROLLED for (size_t t = 0; t < Tokens; ++t) {
        const Ints activations = splat(read<int32_t>(at.x(t).codes + 4 * (x_group * quads + k)));
        UNROLLED for (size_t i = 0; i < Panels; ++i) dots[t][i].add(k, codes[i], activations,
                                                                    factors[i]);
      }
    }
  }

  static SIMD_INLINE Floats scaled(Block b, const Activations& x, Ints dot) {
    const int16_t* group_sums = C::group == 16 ? x.sums_of_16 : x.sums_of_32;
    Ints mins = splat(0);
    UNROLLED for (size_t p = 0; p < Factors::groups / 2; ++p) {
      const Ints pair = splat(read<int32_t>(group_sums + 2 * p));
      if constexpr (Factors::has_offsets)
        dot = dot - word_products(Factors::offset_pair(b, p), pair);
      if constexpr (C::has_mins) mins = mins - word_products(Factors::min_pair(b, p), pair);
    }
    const Floats product = C::scale(b) * to_floats(dot);
    if constexpr (C::has_mins) return fma(C::min_scale(b), to_floats(mins), product);
    return product;
  }
};

}  // namespace plumb::cpu::SIMD_NAMESPACE
