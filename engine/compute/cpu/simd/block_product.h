#pragma once

#include "compute/cpu/simd/codecs.h"

// definition::accumulate on blocks, for a tile of panels and tokens.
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
};

// With one token the weights come straight from memory, and the hardware alone fetches too late.
constexpr size_t prefetch_distance = 2048;

template <class Codec, size_t Panels, size_t Tokens, bool Prefetch>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): all loops but one are unrolled away.
void block_tile(const BlockProduct& p, size_t first_panel, size_t first_token) {
  constexpr size_t block_bytes = Codec::block_bytes * lanes;
  const std::byte* weights = p.panels + first_panel * p.panel_stride;
  const std::byte* input = p.input + first_token * p.input_stride;
  float* out = p.out + first_token * task_rows + first_panel * lanes;

  Floats sums[Tokens][Panels];
  UNROLLED for (size_t t = 0; t < Tokens; ++t) {
    UNROLLED for (size_t i = 0; i < Panels; ++i) {
      sums[t][i] = p.resume ? load_floats(out + t * task_rows + i * lanes) : splat(0.F);
    }
  }
  for (size_t block = 0; block < p.blocks; ++block) {
    const auto x = [&](size_t t) -> const ActivationBlock& {
      return *reinterpret_cast<const ActivationBlock*>(input + t * p.input_stride);
    };
    if constexpr (Prefetch) {
      UNROLLED for (size_t i = 0; i < Panels; ++i) {
        UNROLLED for (size_t line = 0; line < block_bytes; line += 64) {
          __builtin_prefetch(weights + i * p.panel_stride + prefetch_distance + line);
        }
      }
    }
    BlockDot<Codec::zero, Codec::largest_code> dots[Tokens][Panels];
    UNROLLED for (size_t t = 0; t < Tokens; ++t) {
      UNROLLED for (size_t i = 0; i < Panels; ++i) dots[t][i].start(x(t));
    }
    UNROLLED for (size_t k = 0; k < quads_per_block; ++k) {
      Ints codes[Panels];
      UNROLLED for (size_t i = 0; i < Panels; ++i) {
        codes[i] = Codec::quad(weights + i * p.panel_stride, k);
      }
      UNROLLED for (size_t t = 0; t < Tokens; ++t) {
        const Ints activations = splat(read<int32_t>(x(t).codes + 4 * k));
        UNROLLED for (size_t i = 0; i < Panels; ++i) dots[t][i].add(k, codes[i], activations);
      }
    }
    Floats scales[Panels];
    UNROLLED for (size_t i = 0; i < Panels; ++i) {
      scales[i] = Codec::scale(weights + i * p.panel_stride);
    }
    UNROLLED for (size_t t = 0; t < Tokens; ++t) {
      UNROLLED for (size_t i = 0; i < Panels; ++i) {
        sums[t][i] =
            fma(scales[i] * splat(x(t).scale), to_floats(dots[t][i].total(x(t))), sums[t][i]);
      }
    }
    weights += block_bytes;
    input += sizeof(ActivationBlock);
  }
  UNROLLED for (size_t t = 0; t < Tokens; ++t) {
    UNROLLED for (size_t i = 0; i < Panels; ++i) store(out + t * task_rows + i * lanes, sums[t][i]);
  }
}

// Covers the tokens from `token` on with tiles of Tokens tokens, and what is left with a smaller
// one.
template <class Codec, size_t Panels, size_t Tokens, bool Prefetch = false>
void multiply_blocks(const BlockProduct& p, size_t token = 0) {
  for (; token + Tokens <= p.tokens; token += Tokens) {
    size_t panel = 0;
    for (; panel + Panels <= p.panel_count; panel += Panels) {
      block_tile<Codec, Panels, Tokens, Prefetch>(p, panel, token);
    }
    for (; panel < p.panel_count; ++panel) block_tile<Codec, 1, Tokens, Prefetch>(p, panel, token);
  }
  if constexpr (Tokens > 1) {
    if (token < p.tokens) multiply_blocks<Codec, Panels, Tokens - 1, Prefetch>(p, token);
  }
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
