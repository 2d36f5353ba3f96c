#pragma once

#include <type_traits>

#include "compute/cpu/simd/elementwise.h"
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

constexpr size_t scale_run = 32;  // Columns that surely share a scale.

// A task's scales, or ones if it has none.
struct TaskScales {
  const float* scales;
  size_t columns;
  size_t in_a_row;

  explicit TaskScales(const MatmulTask& task)
      : scales(task.scales),
        columns(scales != nullptr ? task.scale_columns : task.columns),
        in_a_row((task.columns + columns - 1) / columns) {}

  SIMD_INLINE Floats at(size_t panel, size_t column) const {
    if (scales == nullptr) return splat(1.F);
    return load_floats(scales + (panel * in_a_row + column / columns) * lanes);
  }
};

// Fills the scratch with definition::scaled of `count` columns of each panel, in F32. `items` may
// be the scratch itself.
template <class Item>
void widen_stretch(const MatmulTask& task, size_t column, size_t count, const std::byte* items,
                   size_t panel_stride) {
  const TaskScales scales(task);
  std::byte* to = task.scratch;
  for (size_t panel = 0; panel < task.panel_count; ++panel) {
    const std::byte* from = items + panel * panel_stride;
    for (size_t first = 0; first < count; first += scale_run) {
      const Floats scale = scales.at(panel, column + first);
      const size_t steps = smaller(scale_run, count - first);
      for (size_t i = 0; i < steps; ++i, from += Item::bytes * lanes, to += sizeof(Floats)) {
        prefetch(from + prefetch_distance);
        store(to, floored(Item::load(from) * scale));
      }
    }
  }
}

// One token takes each weight straight from memory. Widening outlasts an fma, so one chain will do.
template <class Item>
void stream_widened(const MatmulTask& task) {
  const TaskScales scales(task);
  const auto* x = reinterpret_cast<const float*>(task.input);
  for (size_t panel = 0; panel < task.panel_count; ++panel) {
    const std::byte* from = task.panels + panel * task.panel_bytes;
    Floats sum = splat(0.F);
    for (size_t first = 0; first < task.columns; first += scales.columns) {
      const Floats scale = scales.at(panel, first);
      const size_t end = smaller(first + scales.columns, task.columns);
      for (size_t i = first; i < end; ++i, from += Item::bytes * lanes) {
        prefetch(from + prefetch_distance);
        sum = fma(floored(Item::load(from) * scale), splat(x[i]), sum);
      }
    }
    store(task.out + panel * lanes, sum);
  }
}

template <class Item>
void widened_times_floats(const MatmulTask& task) {
  if (task.tokens == 1) {
    stream_widened<Item>(task);
    return;
  }
  // For a few tokens, only what the first-level cache holds is widened at once.
  const size_t stretch = task.tokens <= 8 ? 64 : float_stretch;
  for (size_t column = 0; column < task.columns; column += stretch) {
    const size_t count = smaller(stretch, task.columns - column);
    widen_stretch<Item>(task, column, count, task.panels + column * Item::bytes * lanes,
                        task.panel_bytes);
    multiply_stretch<F32>(task, column, count, task.scratch, count * sizeof(Floats));
  }
}

template <class Item>
void floats_times_floats(const MatmulTask& task) {
  if (task.scales != nullptr) {
    widened_times_floats<Item>(task);
    return;
  }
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
    scales[g] = scale_of<C>(from, g) * to_floats(C::step(from, g));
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
    if (task.scales != nullptr) widen_stretch<F32>(task, column, count, task.scratch, stride);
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
    if (task.tokens <= (Streamed == 1 ? 1 : 4 * Streamed)) {
      product.panel_count = 1;
      for (size_t panel = 0; panel < task.panel_count; ++panel) {
        multiply_blocks<C, BlocksOf<C>, 1, Streamed, true>(product);
        product.panels += task.panel_bytes;
        product.out += lanes;
      }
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
    // The next task's panels follow this one's.
    const size_t next = column + count < task.columns ? column + count : 0;
    product.next = task.panels + (next == 0 ? task.panel_count * task.panel_bytes
                                            : next / C::elements * C::block_bytes * lanes);
    product.next_stride = task.panel_bytes;
    if (task.tokens > 8)
      product.next_bytes =
          smaller(stretch, task.columns - next) / C::elements * C::block_bytes * lanes;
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
    case TypeId::f8_e4m3: return {{{{E4m3::bytes, 1}}}, widened_times_floats<E4m3>, nullptr};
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
    case TypeId::nvfp4: return block_kernels<Nvfp4>;
    case TypeId::q1_0: return block_kernels<Q1_0>;
    case TypeId::q2_0: return block_kernels<Q2_0>;
  }
  return scalar_kernels.matrix(type);
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
