#pragma once

#include <type_traits>

#include "compute/cpu/simd/block_product.h"
#include "compute/cpu/simd/float_product.h"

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
                         .resume = column != 0});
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
template <class Codec, class Convert>
SIMD_INLINE size_t convert_blocks(const MatmulTask& task, size_t first, size_t count,
                                  size_t to_bytes, Convert convert) {
  constexpr size_t from_bytes = Codec::block_bytes * lanes;
  std::byte* to = task.scratch;
  for (size_t panel = 0; panel < task.panel_count; ++panel) {
    const std::byte* from = task.panels + panel * task.panel_bytes + first * from_bytes;
    for (size_t block = 0; block < count; ++block, from += from_bytes, to += to_bytes) {
      for (size_t line = 0; line < from_bytes; line += 64) {
        __builtin_prefetch(from + prefetch_distance + line);
      }
      convert(from, to);
    }
  }
  return count * to_bytes;
}

template <class Codec>
SIMD_INLINE void decode_block(const std::byte* from, std::byte* to) {
  const Floats scale = Codec::scale(from);
  UNROLLED for (size_t k = 0; k < quads_per_block; ++k) {
    const Ints quad = Codec::quad(from, k);
    UNROLLED for (int i = 0; i < 4; ++i) {
      const Ints code = (quad >> 8 * i & splat(255)) - splat(Codec::zero);
      store(to + (4 * k + i) * sizeof(Floats), scale * to_floats(code));
    }
  }
}

template <class Codec>
void blocks_times_floats(const MatmulTask& task) {
  constexpr size_t size = ActivationBlock::size;
  for (size_t column = 0; column < task.columns; column += float_stretch) {
    const size_t count = smaller(float_stretch, task.columns - column);
    const size_t stride = convert_blocks<Codec>(task, column / size, count / size,
                                                size * sizeof(Floats), decode_block<Codec>);
    multiply_stretch<F32>(task, column, count, task.scratch, stride);
  }
}

template <class Codec>
void blocks_times_blocks(const MatmulTask& task) {
  const size_t blocks = task.columns / ActivationBlock::size;
  BlockProduct product{.panels = task.panels,
                       .panel_stride = task.panel_bytes,
                       .panel_count = task.panel_count,
                       .input = task.input,
                       .input_stride = task.input_stride,
                       .tokens = task.tokens,
                       .blocks = blocks,
                       .out = task.out};
  if (task.tokens == 1) {
    multiply_blocks<Codec, 1, 1, true>(product);
    return;
  }
  using Wide = std::conditional_t<wide_codes_cost_more, Unpacked<Codec::zero, Codec::largest_code>,
                                  Unpacked<128, 255>>;
  constexpr size_t stretch = 64;
  static_assert(stretch * Wide::block_bytes * task_rows <= matmul_scratch_bytes);
  product.panels = task.scratch;
  for (size_t block = 0; block < blocks; block += stretch) {
    product.blocks = smaller(stretch, blocks - block);
    product.panel_stride = convert_blocks<Codec>(
        task, block, product.blocks, Wide::block_bytes * lanes, Wide::template unpack<Codec>);
    product.input = task.input + block * sizeof(ActivationBlock);
    product.resume = block != 0;
    multiply_blocks<Wide, block_tile_panels, block_tile_tokens>(product);
  }
}

template <class Item>
constexpr MatrixKernels float_kernels{{{{Item::bytes, 1}}}, floats_times_floats<Item>, nullptr};

template <class Codec>
constexpr MatrixKernels block_kernels{Codec::layout, blocks_times_floats<Codec>,
                                      blocks_times_blocks<Codec>};

inline MatrixKernels matrix(TypeId type) {
  switch (type) {
    case TypeId::f32: return float_kernels<F32>;
    case TypeId::f16: return float_kernels<F16>;
    case TypeId::bf16: return float_kernels<Bf16>;
    case TypeId::q4_0: return block_kernels<Q4_0>;
    case TypeId::q8_0: return block_kernels<Q8_0>;
  }
  return scalar_kernels.matrix(type);
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
