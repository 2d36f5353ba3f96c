#pragma once

#include "compute/cpu/simd/codecs.h"

// definition::accumulate on floats, for a tile of sums. Float matrices and both halves of attention
// are this product.
namespace plumb::cpu::SIMD_NAMESPACE {

// out[row][vector] = the sum over steps of x[row][step] * items[vector][step]
struct FloatProduct {
  const float* x;
  size_t x_stride;
  size_t rows;
  const std::byte* items;
  size_t vector_stride;  // In bytes.
  size_t step_stride;    // In bytes.
  size_t vectors;
  size_t steps;
  float* out;
  size_t out_stride;
  bool resume;   // Go on from the sums in `out`.
  size_t ahead;  // The prefetch distance, in bytes.
};

constexpr size_t float_tile_rows = 6;
// With so few rows the product is memory-bound, and hardware prefetch alone is too slow.
constexpr size_t streaming_rows = 5;

template <class Item, size_t Rows, size_t Vectors>
void float_tile(const FloatProduct& p, size_t first_row, size_t first_vector) {
  const float* x = p.x + first_row * p.x_stride;
  const std::byte* items = p.items + first_vector * p.vector_stride;
  float* out = p.out + first_row * p.out_stride + first_vector * lanes;

  Floats sums[Rows][Vectors];
  UNROLLED for (size_t r = 0; r < Rows; ++r) {
    UNROLLED for (size_t v = 0; v < Vectors; ++v) {
      sums[r][v] = p.resume ? load_floats(out + r * p.out_stride + v * lanes) : splat(0.F);
    }
  }
  for (size_t step = 0; step < p.steps; ++step, items += p.step_stride) {
    Floats loaded[Vectors];
    UNROLLED for (size_t v = 0; v < Vectors; ++v) {
      loaded[v] = Item::load(items + v * p.vector_stride);
      if constexpr (Rows <= streaming_rows) prefetch(items + v * p.vector_stride + p.ahead);
    }
    UNROLLED for (size_t r = 0; r < Rows; ++r) {
      const Floats factor = splat(x[r * p.x_stride + step]);
      UNROLLED for (size_t v = 0; v < Vectors; ++v) sums[r][v] = fma(loaded[v], factor, sums[r][v]);
    }
  }
  const size_t out_stride = p.out_stride;
  UNROLLED for (size_t r = 0; r < Rows; ++r) {
    UNROLLED for (size_t v = 0; v < Vectors; ++v)
        store(out + r * out_stride + v * lanes, sums[r][v]);
  }
}

// Covers the rows from `row` on with tiles of Rows rows, and what is left with a smaller one.
template <class Item, size_t Rows = float_tile_rows>
void multiply_floats(const FloatProduct& p, size_t row = 0) {
  constexpr size_t most = float_accumulators / Rows;
  constexpr size_t wide = most >= 4 ? 4 : 1 + size_t{most >= 2};
  for (; row + Rows <= p.rows; row += Rows) {
    size_t vector = 0;
    for (; vector + wide <= p.vectors; vector += wide) float_tile<Item, Rows, wide>(p, row, vector);
    for (; vector < p.vectors; ++vector) float_tile<Item, Rows, 1>(p, row, vector);
  }
  if constexpr (Rows > 1) {
    if (row < p.rows) multiply_floats<Item, Rows - 1>(p, row);
  }
}

}  // namespace plumb::cpu::SIMD_NAMESPACE
