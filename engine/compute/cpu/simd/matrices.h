#pragma once

#include <type_traits>

#include "compute/cpu/simd/float_product.h"
#include "compute/cpu/simd/wide_product.h"

// Matrix kernels. Columns are taken in stretches whose weights stay in cache while all the tokens
// pass; sums go on from one stretch to the next, so their order is the definition's.
namespace plumb::cpu::SIMD_NAMESPACE {

constexpr size_t float_stretch = 1024;
static_assert(float_stretch * task_rows * sizeof(float) <= matmul_scratch_bytes);

template <class Item>
void multiply_stretch(const MatmulTask& task, size_t column, size_t count, const std::byte* panels,
                      size_t panel_stride) {
  multiply_floats<Item>({.x = reinterpret_cast<const float*>(task.input) + column,
                         .x_stride = task.input_stride / sizeof(float),
                         .rows = task.tokens,
                         .items = panels,
                         .vector_stride = panel_stride,
                         .step_stride = Item::bytes * lanes,
                         .vectors = task.panel_count,
                         .steps = count,
                         .out = task.out,
                         .out_stride = task_rows,
                         .resume = column != 0,
                         .ahead = prefetch_distance / 2});
}

template <class Item>
void floats_times_floats(const MatmulTask& task) {
  for (size_t column = 0; column < task.columns; column += float_stretch) {
    multiply_stretch<Item>(task, column, smaller(float_stretch, task.columns - column),
                           task.panels + column * Item::bytes * lanes, task.panel_bytes);
  }
}

// Calls convert(from, to) on `count` blocks of each panel, to fill the scratch with blocks of
// `to_bytes`. Returns the stride of the panels there.
template <class C, class Convert>
SIMD_INLINE size_t convert_blocks(const MatmulTask& task, size_t first, size_t count,
                                  size_t to_bytes, Convert convert) {
  constexpr size_t from_bytes = C::block_bytes * lanes;
  std::byte* to = task.scratch;
  for (size_t panel = 0; panel < task.panel_count; ++panel) {
    const std::byte* from = task.panels + panel * task.panel_bytes + first * from_bytes;
    for (size_t block = 0; block < count; ++block, from += from_bytes, to += to_bytes) {
      convert(from, to);
    }
  }
  return count * to_bytes;
}

template <class C>
SIMD_INLINE void decode_block(Block from, std::byte* to) {
  constexpr size_t groups = C::elements / C::group;
  fetch_ahead<C>(from);
  Ints quads[C::elements / 4];
  Floats scales[groups];
  Floats mins[groups];
  if constexpr (Indexed<C>) {
    NOT_UNROLLED for (size_t s = 0; s < 16; ++s) {
      const Sixteen codes = C::sixteen(from, s);
      UNROLLED for (size_t k = 0; k < 4; ++k) quads[4 * s + k] = codes.quads[k];
    }
  } else {
    UNROLLED for (size_t k = 0; k < C::elements / 4; ++k) quads[k] = C::quad(from, k);
  }
  UNROLLED for (size_t g = 0; g < groups; ++g) {
    scales[g] = C::scale(from) * to_floats(C::step(from, g));
    mins[g] = splat(0.F);
    if constexpr (C::has_mins) mins[g] = C::min_scale(from) * to_floats(C::min(from, g));
  }
  NOT_UNROLLED for (size_t k = 0; k < C::elements / 4; ++k) {
    const size_t g = 4 * k / C::group;
    UNROLLED for (int i = 0; i < 4; ++i) {
      const Ints code = (quads[k] >> 8 * i & splat(255)) - splat(C::zero);
      store(to + (4 * k + i) * sizeof(Floats), scales[g] * to_floats(code) - mins[g]);
    }
  }
}

template <class C>
void blocks_times_floats(const MatmulTask& task) {
  for (size_t column = 0; column < task.columns; column += float_stretch) {
    const size_t count = smaller(float_stretch, task.columns - column);
    const size_t stride = convert_blocks<C>(task, column / C::elements, count / C::elements,
                                            C::elements * sizeof(Floats), decode_block<C>);
    multiply_stretch<F32>(task, column, count, task.scratch, stride);
  }
}

template <class C>
using BlocksOf =
    std::conditional_t<C::elements == WideActivationBlock::size, WideBlocks<C>, NarrowBlocks<C>>;

template <class C, size_t Streamed>
void blocks_times_blocks(const MatmulTask& task) {
  BlockProduct product{.panels = task.panels,
                       .panel_stride = task.panel_bytes,
                       .panel_count = task.panel_count,
                       .input = task.input,
                       .input_stride = task.input_stride,
                       .tokens = task.tokens,
                       .blocks = task.columns / C::elements,
                       .out = task.out};
  // A small batch, as from several clients or a draft, is memory-bound like one token; unpacking
  // first would leave the memory bus idle.
  if constexpr (!Indexed<C>) {
    if (task.tokens <= (Streamed == 1 ? 1 : 2 * Streamed)) {
      multiply_blocks<C, BlocksOf<C>, 1, Streamed, true>(product);
      return;
    }
  }

  using Roomy = typename BlocksOf<C>::ForManyTokens;
  using Activations = typename BlocksOf<C>::Activations;
  constexpr size_t longest = 2048;
  // Code books are always unpacked first; for a few tokens, only what the first-level cache holds.
  const size_t stretch = Indexed<C> && task.tokens <= 8 ? C::elements : longest;
  constexpr size_t roomy_bytes = C::elements / Roomy::elements * Roomy::block_bytes;
  static_assert(longest / C::elements * roomy_bytes * task_rows <= matmul_scratch_bytes);
  product.panels = task.scratch;
  for (size_t column = 0; column < task.columns; column += stretch) {
    const size_t count = smaller(stretch, task.columns - column);
    product.panel_stride = convert_blocks<C>(task, column / C::elements, count / C::elements,
                                             roomy_bytes * lanes, Roomy::template unpack<C>);
    product.blocks = count / Roomy::elements;
    product.input = task.input + column / Activations::size * sizeof(Activations);
    product.resume = column != 0;
    multiply_blocks<Roomy, BlocksOf<Roomy>, block_tile_panels, block_tile_tokens>(product);
  }
}

template <class Item>
constexpr MatrixKernels float_kernels{{{{Item::bytes, 1}}}, floats_times_floats<Item>, nullptr};

// Only the types in common use stream several tokens, since those tiles are slow to compile.
template <class C, size_t Streamed = 1>
constexpr MatrixKernels block_kernels{C::layout, blocks_times_floats<C>,
                                      blocks_times_blocks<C, Streamed>};

inline MatrixKernels matrix(TypeId type) {
  switch (type) {
    case TypeId::f32: return float_kernels<F32>;
    case TypeId::f16: return float_kernels<F16>;
    case TypeId::bf16: return float_kernels<Bf16>;
    case TypeId::q4_0: return block_kernels<Q4_0, streamed_tokens>;
    case TypeId::q4_1: return block_kernels<Q4_1>;
    case TypeId::q5_0: return block_kernels<Q5_0>;
    case TypeId::q5_1: return block_kernels<Q5_1>;
    case TypeId::q8_0: return block_kernels<Q8_0, streamed_tokens>;
    case TypeId::q2_k: return block_kernels<Q2_K>;
    case TypeId::q3_k: return block_kernels<Q3_K>;
    case TypeId::q4_k: return block_kernels<Q4_K, streamed_tokens>;
    case TypeId::q5_k: return block_kernels<Q5_K>;
    case TypeId::q6_k: return block_kernels<Q6_K, streamed_tokens>;
    case TypeId::iq4_nl: return block_kernels<Iq4Nl>;
    case TypeId::iq4_xs: return block_kernels<Iq4Xs>;
    case TypeId::iq1_s: return block_kernels<Iq1S>;
    case TypeId::iq1_m: return block_kernels<Iq1M>;
    case TypeId::iq2_xxs: return block_kernels<Iq2Xxs>;
    case TypeId::iq2_xs: return block_kernels<Iq2Xs>;
    case TypeId::iq2_s: return block_kernels<Iq2S>;
    case TypeId::iq3_xxs: return block_kernels<Iq3Xxs>;
    case TypeId::iq3_s: return block_kernels<Iq3S>;
    case TypeId::tq1_0: return block_kernels<Tq1_0>;
    case TypeId::tq2_0: return block_kernels<Tq2_0>;
    case TypeId::mxfp4: return block_kernels<Mxfp4>;
    case TypeId::q1_0: return block_kernels<Q1_0>;
    case TypeId::q2_0: return block_kernels<Q2_0>;
  }
  return scalar_kernels.matrix(type);
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
