#pragma once

#include <cstdint>

namespace plumb {

// Items come in runs of `outer` by `inner` pieces, and a file has swapped those two axes.
struct Transposition {
  uint64_t outer = 1;
  uint64_t inner = 1;
  uint64_t piece = 1;  // Items that stay together.

  // Llama's q and k rows in GGUF: the two halves of a head are interleaved.
  static constexpr Transposition of_halves(uint64_t head_size) { return {2, head_size / 2}; }

  constexpr bool is_none() const { return outer == 1 || inner == 1; }
  constexpr uint64_t place(uint64_t item) const {
    const uint64_t within = item % (outer * inner * piece);
    const uint64_t index = within / piece;
    return item - within + (index % inner * outer + index / inner) * piece + within % piece;
  }
};

// Where a file keeps the rows of a tensor.
struct RowOrder {
  Transposition transposed;
  // If not 0, other tensors' rows lie between: each `run` rows start `stride` after the last.
  uint64_t run = 0;
  uint64_t stride = 0;

  constexpr bool is_plain() const { return transposed.is_none() && run == 0; }
  constexpr uint64_t place(uint64_t row) const {
    row = transposed.place(row);
    return run == 0 ? row : row / run * stride + row % run;
  }
};

}  // namespace plumb
