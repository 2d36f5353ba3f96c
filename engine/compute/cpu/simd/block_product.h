#pragma once

#include "compute/cpu/simd/indexed_codecs.h"

// definition::accumulate and accumulate_halves on ActivationBlocks, for a tile of panels and
// tokens.
namespace plumb::cpu::SIMD_NAMESPACE {

struct BlockProduct {
  const std::byte* panels;
  size_t panel_stride;
  size_t panel_count;
  const std::byte* input;
  size_t input_stride;
  size_t tokens;
  size_t blocks;
  float* out;   // task_rows floats for each token.
  bool resume;  // Go on from the sums in `out`.
  // Unpacked panels come from the cache, so meanwhile the weights that are unpacked next are
  // fetched.
  const std::byte* next = nullptr;
  size_t next_stride = 0;
  size_t next_bytes = 0;  // Of each panel.
};

// Prefetches weights that lie ahead of a block; the hardware alone fetches too late.
struct Lookahead {
  const std::byte* first;
  size_t step = 64;  // Less than a line if several passes over a panel share the fetching.

  template <class C>
  static SIMD_INLINE Lookahead of(Block block) {
    return {block + prefetch_distance + C::block_bytes * lanes};
  }

  // One of `parts` slices of so many bytes. The barrier keeps the requests spread over the work:
  // in a burst, most are lost, and generation runs at half the speed.
  template <size_t Bytes>
  SIMD_INLINE void fetch(size_t part = 0, size_t parts = 1) const {
    constexpr size_t lines = (Bytes + 63) / 64;
    UNROLLED for (size_t line = lines * part / parts; line < lines * (part + 1) / parts; ++line)
        prefetch(first + line * step);
    asm volatile("" ::: "memory");
  }
};

template <class C>
SIMD_INLINE void fetch_ahead(Block block, size_t part = 0, size_t parts = 1) {
  Lookahead::of<C>(block).template fetch<C::block_bytes * lanes>(part, parts);
}

// A tile's view of a BlockProduct, at one block.
template <class Activations>
struct TilePlace {
  const std::byte* weights;
  size_t panel_stride;
  const std::byte* input;
  size_t input_stride;
  Lookahead ahead = {};  // Of a tile that reads from memory, which has one panel.

  SIMD_INLINE Block panel(size_t i) const { return weights + i * panel_stride; }
  SIMD_INLINE const Activations& x(size_t token, size_t part = 0) const {
    return reinterpret_cast<const Activations*>(input + token * input_stride)[part];
  }
};

constexpr size_t quads_per_block = ActivationBlock::size / 4;

// A byte for each code and f32 scales. With many tokens it pays to unpack into this once.
template <int Zero, int LargestCode, bool HasMins, size_t Group>
struct Unpacked : Codec<32, 32 + 4 * (32 / Group + size_t{HasMins}), Zero, LargestCode> {
  static_assert(Group == 32 || !HasMins, "the second scale and the min share their place");
  static constexpr size_t group = Group;
  static constexpr bool has_mins = HasMins;
  static SIMD_INLINE Ints quad(Block b, size_t k) { return word_at(b, k * 4); }
  static SIMD_INLINE Floats group_scale(Block b, size_t g) {
    return load_floats(b + (32 + 4 * g) * lanes);
  }
  static SIMD_INLINE Floats min_scale(Block b) { return load_floats(b + 36 * lanes); }

  template <class From>
  static SIMD_INLINE void unpack(Block from, std::byte* to) {
    fetch_ahead<From>(from);
    UNROLLED for (size_t part = 0; part < From::elements / 32; ++part) {
      UNROLLED for (size_t k = 0; k < quads_per_block; ++k) {
        store(to + k * 4 * lanes,
              From::quad(from, part * quads_per_block + k) + each_byte(Zero - From::zero));
      }
      UNROLLED for (size_t g = 0; g < 32 / Group; ++g) {
        store(to + (32 + 4 * g) * lanes, scale_of<From>(from, part * (32 / Group) + g));
      }
      if constexpr (HasMins) store(to + 36 * lanes, From::min_scale(from));
      to += Unpacked::block_bytes * lanes;
    }
  }
};

template <class C>
struct NarrowBlocks {
  using Activations = ActivationBlock;
  using ForManyTokens =
      std::conditional_t<wide_codes_cost_more,
                         Unpacked<C::zero, C::largest_code, C::has_mins, C::group>,
                         Unpacked<128, 255, C::has_mins, C::group>>;

  template <size_t Tokens, size_t Panels, bool FromMemory>
  static SIMD_INLINE void add_block(const TilePlace<Activations>& at,
                                    Floats (&sums)[Tokens][Panels]) {
    if constexpr (FromMemory) at.ahead.template fetch<C::block_bytes * lanes>();
    UNROLLED for (size_t g = 0; g < C::elements / C::group; ++g) add_group(at, g, sums);
  }

  // Of the activations that meet the group `g`.
  static SIMD_INLINE Ints bias_for(const ActivationBlock& x, size_t g) {
    if constexpr (C::group == ActivationBlock::size) return splat(x.bias);
    return g % 2 == 0 ? splat(x.low_bias) : splat(x.bias) - splat(x.low_bias);
  }

  template <size_t Tokens, size_t Panels>
  static SIMD_INLINE void add_group(const TilePlace<Activations>& at, size_t g,
                                    Floats (&sums)[Tokens][Panels]) {
    constexpr size_t quads = C::group / 4;
    const size_t part = g * C::group / ActivationBlock::size;
    const size_t first = g * C::group % ActivationBlock::size;
    BlockDot<C::zero, C::largest_code, quads> dots[Tokens][Panels];
    UNROLLED for (size_t t = 0; t < Tokens; ++t) {
      UNROLLED for (size_t i = 0; i < Panels; ++i) dots[t][i].start(bias_for(at.x(t, part), g));
    }
    UNROLLED for (size_t k = 0; k < quads; ++k) {
      Ints codes[Panels];
      UNROLLED for (size_t i = 0; i < Panels; ++i) codes[i] = C::quad(at.panel(i), g * quads + k);
      UNROLLED for (size_t t = 0; t < Tokens; ++t) {
        const Ints activations = splat(read<int32_t>(at.x(t, part).codes + first + 4 * k));
        UNROLLED for (size_t i = 0; i < Panels; ++i) dots[t][i].add(k, codes[i], activations);
      }
    }
    Floats scales[Panels];
    UNROLLED for (size_t i = 0; i < Panels; ++i) scales[i] = scale_of<C>(at.panel(i), g);
    UNROLLED for (size_t t = 0; t < Tokens; ++t) {
      const ActivationBlock& x = at.x(t, part);
      UNROLLED for (size_t i = 0; i < Panels; ++i) {
        Floats& sum = sums[t][i];
        sum = fma(scales[i] * splat(x.scale), to_floats(dots[t][i].total(bias_for(x, g))), sum);
        if constexpr (C::has_mins)
          sum = fma(C::min_scale(at.panel(i)), splat(x.negated_total), sum);
      }
    }
  }
};

// `Blocks` is NarrowBlocks or WideBlocks of the codec `C`.
template <class C, class Blocks, size_t Panels, size_t Tokens, bool FromMemory>
void block_tile(const BlockProduct& p, size_t first_panel, size_t first_token) {
  using Activations = typename Blocks::Activations;
  TilePlace<Activations> at{p.panels + first_panel * p.panel_stride, p.panel_stride,
                            p.input + first_token * p.input_stride, p.input_stride};
  // Each pass over a panel fetches a part of the next, so that memory is busy during all of them.
  const size_t passes = (p.tokens + streamed_tokens - 1) / streamed_tokens;
  if constexpr (FromMemory) {
    const size_t parts_before = passes - 1 + first_token / streamed_tokens;
    at.ahead = Lookahead::of<C>(at.weights + p.panel_stride * parts_before / passes);
    at.ahead.step /= passes;
  }
  float* out = p.out + first_token * task_rows + first_panel * lanes;
  Floats sums[Tokens][Panels];
  UNROLLED for (size_t t = 0; t < Tokens; ++t) {
    UNROLLED for (size_t i = 0; i < Panels; ++i) {
      sums[t][i] = p.resume ? load_floats(out + t * task_rows + i * lanes) : splat(0.F);
    }
  }
  constexpr size_t fetched_bytes = 2 * C::elements;  // Of each panel, for each block.
  size_t fetched = first_token / block_tile_tokens * p.blocks * fetched_bytes;
  for (size_t block = 0; block < p.blocks; ++block, fetched += fetched_bytes) {
    if (!FromMemory && fetched < p.next_bytes) {
      UNROLLED for (size_t i = 0; i < Panels * fetched_bytes; i += 64) prefetch(
          p.next + (first_panel + i / fetched_bytes) * p.next_stride + fetched + i % fetched_bytes);
    }
    Blocks::template add_block<Tokens, Panels, FromMemory>(at, sums);
    if constexpr (FromMemory) at.ahead.first += C::block_bytes * lanes / passes;
    at.weights += C::block_bytes * lanes;
    at.input += C::elements / Activations::size * sizeof(Activations);
  }
  UNROLLED for (size_t t = 0; t < Tokens; ++t) {
    UNROLLED for (size_t i = 0; i < Panels; ++i) store(out + t * task_rows + i * lanes, sums[t][i]);
  }
}

// Covers the tokens from `token` on with tiles of Tokens tokens, and the rest with a smaller one.
template <class C, class Blocks, size_t Panels, size_t Tokens, bool FromMemory = false>
void multiply_blocks(const BlockProduct& p, size_t token = 0) {
  for (; token + Tokens <= p.tokens; token += Tokens) {
    size_t panel = 0;
    for (; panel + Panels <= p.panel_count; panel += Panels) {
      block_tile<C, Blocks, Panels, Tokens, FromMemory>(p, panel, token);
    }
    if constexpr (Panels > 1) {
      for (; panel < p.panel_count; ++panel)
        block_tile<C, Blocks, 1, Tokens, FromMemory>(p, panel, token);
    }
  }
  if constexpr (Tokens > 1) {
    if (token < p.tokens) multiply_blocks<C, Blocks, Panels, Tokens - 1, FromMemory>(p, token);
  }
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
